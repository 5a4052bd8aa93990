load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "shape",
    hdrs = ["shape.h"],
)

cuda_library(
    name = "select",
    hdrs = glob(["*.cuh"]),
    deps = [
        ":shape",
        "//cuda/common",
        "//cuda/common:integers",
    ],
)
