load("@pybind11_bazel//:build_defs.bzl", "pybind_extension")
load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

SOURCES = glob(["**/*.py"])

pybind_extension(
    name = "_kernels",
    srcs = ["//cc:module.cc"],
    # Keeps our static CUDA runtime apart from the one that PyTorch loads.
    linkopts = ["-Wl,--exclude-libs,ALL"],
    deps = [
        "//cc:linear",
        "//cc:plain",
        "//cc:sampling",
        "//cc:sort",
    ],
)

py_library(
    name = "sortilege",
    srcs = SOURCES,
    data = [":_kernels.so"],
    imports = [".."],
)

filegroup(
    name = "wheel_files",
    srcs = SOURCES + [
        "_kernels.pyi",
        "py.typed",
        ":_kernels.so",
    ],
)
