load("@pinned//:defs.bzl", "WHEEL_NAME")

package(default_visibility = ["//visibility:public"])

exports_files(["pyproject.toml"])

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/*"]),
)

genrule(
    name = "wheel",
    srcs = [
        "README.md",
        "pyproject.toml",
        "//py/sortilege:wheel_files",
    ],
    outs = [WHEEL_NAME],
    cmd = "$(execpath //tools/wheel:pack) --output=$@ --pyproject=$(execpath pyproject.toml)" +
          " $(execpaths //py/sortilege:wheel_files)",
    tools = ["//tools/wheel:pack"],
)

# For a GPU machine with no Bazel: `python bundle.pyz --help`.
genrule(
    name = "bundle",
    srcs = [
        "pyproject.toml",
        ":manual",
        ":wheel",
        "//py/examples:quickstart.py",
        "//tests:bundle_files",
        "//tools/bench:bundle_files",
        "//tools/bundle:run.py",
    ],
    outs = ["bundle.pyz"],
    cmd = "$(execpath //tools/bundle:pack) --output=$@ --generated=$(BINDIR)" +
          " --main=$(execpath //tools/bundle:run.py) $(SRCS)",
    tools = ["//tools/bundle:pack"],
)
