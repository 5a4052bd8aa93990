load("@pybind11_bazel//:build_defs.bzl", "pybind_library")

package(default_visibility = ["//visibility:public"])

exports_files(["module.cc"])

pybind_library(
    name = "tensor",
    srcs = ["tensor.cc"],
    hdrs = ["tensor.h"],
    deps = [
        "//cuda/common:dtype",
        "@pinned//:dlpack",
        "@rules_cuda//cuda:runtime",
    ],
)

pybind_library(
    name = "plain",
    srcs = ["plain.cc"],
    hdrs = ["plain.h"],
    deps = [":tensor"],
)

pybind_library(
    name = "sampling",
    srcs = ["sampling.cc"],
    hdrs = ["sampling.h"],
    deps = [
        ":tensor",
        "//cuda/common:integers",
        "//cuda/common:row_copy",
        "//cuda/sampling:renormalise",
        "//cuda/sampling:sample",
    ],
)

pybind_library(
    name = "linear",
    srcs = ["linear.cc"],
    hdrs = ["linear.h"],
    deps = [
        ":tensor",
        "//cuda/common:integers",
        "//cuda/common:row_copy",
        "//cuda/linear",
    ],
)

pybind_library(
    name = "sort",
    srcs = [
        "sort.cc",
        "sort_buffers.h",
        "stable_sort.cc",
    ],
    hdrs = [
        "sort.h",
        "stable_sort.h",
    ],
    deps = [
        ":tensor",
        "//cuda/sort",
        "//cuda/sort:plan",
        "//cuda/sort:transpose",
        "//cuda/sort/stable",
    ],
)
