load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "plan",
    srcs = [
        "choice.cc",
        "cost.cc",
        "plan.cc",
    ],
    hdrs = [
        "choice.h",
        "cost.h",
        "plan.h",
        "plan_cache.h",
        "shape.h",
    ],
    deps = ["//cuda/common:integers"],
)

cc_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = [
        "job.h",
        "linear.h",
    ],
    deps = [
        ":plan",
        "//cuda/common:dtype",
        "//cuda/common:host",
    ],
)

DTYPES = [
    "Float16",
    "Bfloat16",
]

[cuda_library(
    name = dtype.lower(),
    srcs = ["kernel.cu"],
    hdrs = glob(["*.cuh"]),
    copts = [
        "-DSORTILEGE_DTYPE=k" + dtype,
        "--expt-relaxed-constexpr",
        # CUTLASS's asserts are calls, and any call makes ptxas wait for each wgmma in turn.
        "-DNDEBUG",
    ],
    deps = [
        ":job",
        "//cuda/common",
        "@pinned//:cutlass",
    ],
) for dtype in DTYPES]

cc_library(
    name = "linear",
    srcs = ["linear.cc"],
    deps = [":job"] + [":" + dtype.lower() for dtype in DTYPES],
)
