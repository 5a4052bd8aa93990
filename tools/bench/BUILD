load("@pybind11_bazel//:build_defs.bzl", "pybind_extension")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")
load("@rules_python//python:defs.bzl", "py_binary", "py_library")

package(default_visibility = ["//visibility:public"])

cuda_library(
    name = "read",
    srcs = ["read.cu"],
    hdrs = ["read.h"],
)

cuda_library(
    name = "cub_sort",
    srcs = ["cub_sort.cu"],
    hdrs = ["cub_sort.h"],
    # One of CUB's kernels spills, which would otherwise fail the build.
    copts = ["-Xptxas=--disable-warnings"],
    deps = ["//cuda/common:dtype"],
)

pybind_extension(
    name = "_baselines",
    srcs = ["baselines.cc"],
    linkopts = ["-Wl,--exclude-libs,ALL"],
    deps = [
        ":cub_sort",
        ":read",
        "//cc:tensor",
    ],
)

py_library(
    name = "harness",
    srcs = [
        "cub.py",
        "report.py",
        "timing.py",
    ],
    data = [":_baselines.so"],
)

py_library(
    name = "memory",
    srcs = ["memory.py"],
)

py_library(
    name = "rows",
    srcs = ["rows.py"],
)

py_binary(
    name = "sampling",
    srcs = [
        "sampling.py",
        "sampling_contenders.py",
    ],
    deps = [
        ":harness",
        ":rows",
        "//py/sortilege",
    ],
)

py_binary(
    name = "logits",
    srcs = [
        "logits.py",
        "logits_contenders.py",
    ],
    deps = [
        ":harness",
        ":rows",
        "//py/sortilege",
    ],
)

py_library(
    name = "linear_contenders",
    srcs = ["linear_contenders.py"],
    deps = [
        ":harness",
        "//py/sortilege",
    ],
)

py_binary(
    name = "linear",
    srcs = ["linear.py"],
    deps = [":linear_contenders"],
)

py_binary(
    name = "layer",
    srcs = ["layer.py"],
    deps = [":linear_contenders"],
)

py_library(
    name = "values",
    srcs = ["values.py"],
    deps = ["//py/sortilege"],
)

py_binary(
    name = "sort",
    srcs = ["sort.py"],
    deps = [
        ":harness",
        ":values",
    ],
)

py_binary(
    name = "stable_sort",
    srcs = ["stable_sort.py"],
    deps = [
        ":harness",
        ":values",
    ],
)

py_library(
    name = "random_calls",
    srcs = ["random_calls.py"],
    deps = [
        ":rows",
        ":values",
    ],
)

py_binary(
    name = "sweep",
    srcs = [
        "sweep.py",
        "sweep_baselines.py",
    ],
    deps = [
        ":harness",
        ":memory",
        ":random_calls",
    ],
)

py_binary(
    name = "flashinfer_api",
    srcs = ["flashinfer_api.py"],
    deps = [
        ":harness",
        "//py/sortilege",
    ],
)

py_binary(
    name = "generate",
    srcs = ["generate.py"],
    deps = [
        ":harness",
        "//py/sortilege",
    ],
)

py_binary(
    name = "save_logits",
    srcs = ["save_logits.py"],
)

py_library(
    name = "figures",
    srcs = [
        "headline.py",
        "results.py",
        "table_layouts.py",
        "tables.py",
    ],
)

py_binary(
    name = "publish",
    srcs = ["publish.py"],
    deps = [
        ":figures",
        ":harness",
    ],
)

filegroup(
    name = "bundle_files",
    srcs = glob(["*.py"]) + [":_baselines.so"],
)
