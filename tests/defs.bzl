"""Test targets that run one pytest file."""

load("@rules_python//python:defs.bzl", "py_test")

def pytest_file(name, cpu = True, gpu = True, data = []):
    """Makes `<name>` of the file's CPU cases, and `<name>_gpu` of its GPU cases.

    Args:
        name: The file, without ".py".
        cpu: Whether the file has cases that need no GPU.
        gpu: Whether it has cases that need one.
        data: Files that it reads.
    """
    shared = dict(
        srcs = ["main.py", name + ".py"],
        main = "main.py",
        timeout = "long",
        data = data + ["//:pyproject.toml"],
        deps = [":support"],
    )
    file = "$(rootpath {}.py)".format(name)
    if cpu:
        py_test(name = name, args = [file, "-m", "'not gpu'"], **shared)
    if gpu:
        py_test(
            name = name + "_gpu",
            args = [file, "-m", "gpu"],
            env_inherit = ["CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"],
            # Outside the sandbox, to see the device; one at a time, to have its memory.
            tags = ["exclusive", "gpu", "no-sandbox"],
            **shared
        )
