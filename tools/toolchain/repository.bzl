"""Makes @pinned: the interpreter and headers that activate.sh set up.

Tools and tests run on the pinned interpreter. Extensions are compiled for $SORTILEGE_WHEEL_PYTHON
where that is set, which is how `pip install` gets a wheel for its own Python, and a bundle one
for a GPU machine's.
"""

_DESCRIBE = """
import sys, sysconfig, tomllib
project = tomllib.loads(sys.argv[1])["project"]
tag = "cp%d%d" % sys.version_info[:2]
print(sysconfig.get_path("include"))
print(sysconfig.get_python_version())
print("-".join([project["name"], project["version"], tag, tag, "linux_x86_64.whl"]))
"""

def _pinned_toolchain(ctx):
    toolchain = ctx.getenv("SORTILEGE_TOOLCHAIN") or fail("Run Bazel through tools/bazel.")
    interpreter = ctx.getenv("SORTILEGE_PYTHON")
    described = ctx.execute([
        ctx.getenv("SORTILEGE_WHEEL_PYTHON", interpreter),
        "-c",
        _DESCRIBE,
        ctx.read(Label("//:pyproject.toml")),
    ])
    if described.return_code != 0:
        fail("Could not describe the Python that the wheel is for:\n" + described.stderr)
    headers, version, wheel = described.stdout.splitlines()
    if not ctx.path(headers + "/Python.h").exists:
        fail("No Python.h in {}: install that Python's development headers.".format(headers))

    ctx.symlink(headers, "python")
    for library in ["cute", "cutlass", "dlpack", "pybind11"]:
        ctx.symlink("{}/include/{}".format(toolchain, library), "include/" + library)
    ctx.symlink(Label(":pinned.BUILD"), "BUILD")
    constants = {"HEADERS_VERSION": version, "INTERPRETER": interpreter, "WHEEL_NAME": wheel}
    ctx.file("defs.bzl", "".join(["%s = %r\n" % constant for constant in constants.items()]))

pinned_toolchain = repository_rule(_pinned_toolchain, local = True)
