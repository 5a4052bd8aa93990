load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_runtime", "py_runtime_pair")
load(":defs.bzl", "INTERPRETER")

package(default_visibility = ["//visibility:public"])

py_runtime(
    name = "runtime",
    interpreter_path = INTERPRETER,
    python_version = "PY3",
    stub_shebang = "#!" + INTERPRETER,
)

py_runtime_pair(
    name = "runtimes",
    py3_runtime = ":runtime",
)

toolchain(
    name = "python_toolchain",
    toolchain = ":runtimes",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)

cc_library(
    name = "pybind11",
    hdrs = glob([
        "include/pybind11/**/*.h",
        "python/**/*.h",
    ]),
    includes = [
        "include",
        "python",
    ],
)

cc_library(
    name = "dlpack",
    hdrs = ["include/dlpack/dlpack.h"],
    includes = ["include"],
)

cc_library(
    name = "cutlass",
    hdrs = glob([
        "include/cute/**",
        "include/cutlass/**",
    ]),
    includes = ["include"],
)
