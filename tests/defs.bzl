"""Test targets that run one pytest file."""

load("@rules_python//python:defs.bzl", "py_test")

def pytest_file(name, cpu = True, gpu = True, data = [], deps = [], downloads = False):
    """Makes `<name>` of the file's CPU cases, and `<name>_gpu` of its GPU cases.

    Args:
        name: The file, without ".py".
        cpu: Whether the file has cases that need no GPU.
        gpu: Whether it has cases that need one.
        data: Files that it reads.
        deps: Libraries that it imports, besides the package and the tests' own.
        downloads: Whether its CPU cases load models, which Hugging Face's usual cache then keeps.
    """
    shared = dict(
        srcs = ["main.py", name + ".py"],
        main = "main.py",
        timeout = "long",
        data = data + ["//:pyproject.toml"],
        deps = deps + [":support"],
    )
    file = "$(rootpath {}.py)".format(name)
    if cpu:
        py_test(
            name = name,
            args = [file, "-m", "'not gpu'"],
            env_inherit = ["HOME"] if downloads else [],
            tags = ["no-sandbox", "requires-network"] if downloads else [],
            **shared
        )
    if gpu:
        py_test(
            name = name + "_gpu",
            args = [file, "-m", "gpu"],
            env_inherit = ["CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"],
            # Outside the sandbox, to see the device; one at a time, to have its memory.
            tags = ["exclusive", "gpu", "no-sandbox"],
            **shared
        )
