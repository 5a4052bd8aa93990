load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "plan",
    srcs = [
        "plan.cc",
        "scratch.cc",
    ],
    hdrs = [
        "plan.h",
        "scratch.h",
        "shape.h",
    ],
    deps = [
        "//cuda/common:dtype",
        "//cuda/common:integers",
        "//cuda/select:plan",
        "//cuda/sort:plan",
    ],
)

cuda_library(
    name = "parts",
    hdrs = glob(["*.cuh"]) + ["sort.h"],
    deps = [
        ":plan",
        "//cuda/common",
        "//cuda/select",
        "//cuda/sort:parts",
    ],
)

KERNELS = [
    "clear",
    "cluster_selection",
    "digit_counts",
    "grid_selection",
    "leaves",
    "radix_pass",
    "ranking",
    "sample",
    "short_rows",
    "splits",
]

[cuda_library(
    name = kernel,
    srcs = [kernel + ".cu"],
    copts = ["--expt-relaxed-constexpr"],
    deps = [":parts"],
) for kernel in KERNELS]

cuda_library(
    name = "stable",
    srcs = ["sort.cu"],
    hdrs = ["sort.h"],
    copts = ["--expt-relaxed-constexpr"],
    deps = [":parts"] + [":" + kernel for kernel in KERNELS],
)
