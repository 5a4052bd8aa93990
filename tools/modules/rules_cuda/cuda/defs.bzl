"""cuda_library: nvcc's objects as a static library that C++ rules can depend on."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load(":flags.bzl", "FlagInfo")

def _gencode(architecture):
    return "-gencode=arch={},code={}".format(*architecture.split(":"))

def _compile(ctx, source, host, context):
    output = ctx.actions.declare_file("_objs/{}/{}.pic.o".format(ctx.label.name, source.basename))
    arguments = ctx.actions.args()
    arguments.add("-ccbin", host.compiler_executable)
    arguments.add_all(["-O3", "-Xcompiler=-fPIC,-fvisibility=hidden", "-I."])
    arguments.add_all(ctx.attr._archs[FlagInfo].value.split(";"), map_each = _gencode)
    arguments.add_all(context.system_includes, before_each = "-isystem")
    arguments.add_all(ctx.attr._copts[FlagInfo].value + ctx.attr.copts)
    arguments.add_all(["-c", source, "-o", output])
    ctx.actions.run(
        executable = ctx.file._nvcc,
        arguments = [arguments],
        inputs = depset(
            [source] + ctx.files._compiler,
            transitive = [context.headers, host.all_files],
        ),
        outputs = [output],
        mnemonic = "CudaCompile",
        progress_message = "Compiling " + source.short_path,
        use_default_shell_env = True,
    )
    return output

def _cuda_library(ctx):
    host = find_cpp_toolchain(ctx)
    inherited = cc_common.merge_cc_infos(
        cc_infos = [target[CcInfo] for target in ctx.attr.deps + [ctx.attr._runtime]],
    )
    context = cc_common.merge_compilation_contexts(compilation_contexts = [
        cc_common.create_compilation_context(headers = depset(ctx.files.hdrs)),
        inherited.compilation_context,
    ])
    objects = depset([_compile(ctx, source, host, context) for source in ctx.files.srcs])
    linking, _ = cc_common.create_linking_context_from_compilation_outputs(
        name = ctx.label.name,
        actions = ctx.actions,
        cc_toolchain = host,
        feature_configuration = cc_common.configure_features(ctx = ctx, cc_toolchain = host),
        compilation_outputs = cc_common.create_compilation_outputs(pic_objects = objects),
        linking_contexts = [inherited.linking_context],
        disallow_dynamic_library = True,
    )
    return [
        DefaultInfo(files = objects),
        CcInfo(compilation_context = context, linking_context = linking),
    ]

cuda_library = rule(
    _cuda_library,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = [".cuh", ".h"]),
        "srcs": attr.label_list(allow_files = [".cu"]),
        "_archs": attr.label(default = ":archs"),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_compiler": attr.label(default = "@cuda//:compiler"),
        "_copts": attr.label(default = ":copts"),
        "_nvcc": attr.label(default = "@cuda//:bin/nvcc", allow_single_file = True),
        "_runtime": attr.label(default = ":runtime"),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = use_cpp_toolchain(),
)
