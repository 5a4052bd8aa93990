load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = [
        "plan.h",
        "shape.h",
    ],
    deps = ["//cuda/common:integers"],
)

cuda_library(
    name = "select",
    hdrs = glob(["*.cuh"]),
    deps = [
        ":plan",
        "//cuda/common",
        "//cuda/common:integers",
    ],
)
