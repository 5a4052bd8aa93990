load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "dtype",
    hdrs = ["dtype.h"],
)

cc_library(
    name = "integers",
    hdrs = ["integers.h"],
)

cc_library(
    name = "host",
    hdrs = [
        "per_device.h",
        "status.h",
    ],
    deps = ["@rules_cuda//cuda:runtime"],
)

cuda_library(
    name = "common",
    hdrs = glob(["*.cuh"]),
    deps = [
        ":dtype",
        ":host",
    ],
)

cuda_library(
    name = "row_copy",
    srcs = ["row_copy.cu"],
    hdrs = ["row_copy.h"],
    deps = [
        ":common",
        ":integers",
    ],
)
