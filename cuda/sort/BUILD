load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = [
        "carver.h",
        "plan.h",
        "scratch.h",
        "shape.h",
    ],
    deps = ["//cuda/common:integers"],
)

cuda_library(
    name = "parts",
    hdrs = glob(["*.cuh"]) + ["sort.h"],
    deps = [
        ":plan",
        "//cuda/common",
        "//cuda/common:integers",
    ],
)

KERNELS = [
    "buckets",
    "counting",
    "one_block",
    "part_merges",
    "probe",
    "ranking",
    "sample",
    "tiles",
]

[cuda_library(
    name = kernel,
    srcs = [kernel + ".cu"],
    copts = ["--expt-relaxed-constexpr"],
    deps = [":parts"],
) for kernel in KERNELS]

cuda_library(
    name = "sort",
    srcs = ["sort.cu"],
    hdrs = ["sort.h"],
    deps = [":parts"] + [":" + kernel for kernel in KERNELS],
)

cuda_library(
    name = "transpose",
    srcs = ["transpose.cu"],
    hdrs = ["transpose.h"],
    deps = ["//cuda/common"],
)
