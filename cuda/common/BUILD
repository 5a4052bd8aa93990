load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "dtype",
    hdrs = ["dtype.h"],
)

cuda_library(
    name = "common",
    hdrs = glob(["*.cuh"]),
    deps = [":dtype"],
)
