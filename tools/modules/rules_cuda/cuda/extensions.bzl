"""Makes @cuda from the conda-forge toolkit at $CUDA_PATH."""

_COMPILER = ["crt", "cudafe++", "fatbinary", "nvcc", "nvcc.profile", "nvlink", "ptxas"]

def _toolkit_repository(ctx):
    root = ctx.getenv("CUDA_PATH")
    for path in ["nvvm"] + ["bin/" + name for name in _COMPILER]:
        ctx.symlink(root + "/" + path, path)
    for path in ["include", "lib/libcudart_static.a"]:
        ctx.symlink(root + "/targets/x86_64-linux/" + path, path)
    ctx.symlink(Label(":toolkit.BUILD"), "BUILD")

_toolkit = repository_rule(_toolkit_repository, local = True)

def _toolchain(_ctx):
    _toolkit(name = "cuda")

toolchain = module_extension(
    _toolchain,
    tag_classes = {"toolkit": tag_class({"name": attr.string(), "toolkit_path": attr.string()})},
)
