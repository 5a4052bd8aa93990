load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = ["//cuda/select:shape"],
)

cuda_library(
    name = "sample",
    srcs = ["sample.cu"],
    hdrs = ["sample.h"] + glob(["*.cuh"]),
    deps = [
        ":plan",
        "//cuda/common",
        "//cuda/select",
    ],
)
