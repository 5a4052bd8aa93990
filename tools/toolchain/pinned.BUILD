load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_runtime", "py_runtime_pair")
load("@rules_python//python/cc:py_cc_toolchain.bzl", "py_cc_toolchain")
load(":defs.bzl", "HEADERS_VERSION", "INTERPRETER")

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
    name = "python_headers",
    hdrs = glob(["python/**/*.h"]),
    includes = ["python"],
)

# Without this, upstream's pybind11_bazel compiles for a Python that rules_python downloads.
py_cc_toolchain(
    name = "extensions",
    headers = ":python_headers",
    python_version = HEADERS_VERSION,
)

toolchain(
    name = "extension_toolchain",
    toolchain = ":extensions",
    toolchain_type = "@rules_python//python/cc:toolchain_type",
)

cc_library(
    name = "pybind11",
    hdrs = glob(["include/pybind11/**/*.h"]),
    includes = ["include"],
    deps = [":python_headers"],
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
