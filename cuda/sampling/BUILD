load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "arguments",
    hdrs = ["sample.h"],
    deps = ["//cuda/common:dtype"],
)

# The kernels for each kind of input, as targets of their own that compile in parallel.
KINDS = {
    "{}_{}{}".format(
        dtype.lower(),
        kind,
        suffix,
    ): [
        "-DSORTILEGE_DTYPE=k" + dtype,
        "-DSORTILEGE_ARE_LOGITS={}".format(int(kind == "logits")),
        "-DSORTILEGE_SURVEYS={}".format(int(suffix != "")),
    ]
    for dtype in [
        "Float32",
        "Float16",
        "Bfloat16",
    ]
    for kind in [
        "logits",
        "probabilities",
    ]
    for suffix in [
        "",
        "_surveyed",
    ]
}

[cuda_library(
    name = name,
    srcs = ["kernel.cu"],
    hdrs = glob(["*.cuh"]),
    copts = copts,
    deps = [
        ":arguments",
        "//cuda/common",
        "//cuda/select",
    ],
) for name, copts in KINDS.items()]

cuda_library(
    name = "sample",
    srcs = ["sample.cu"],
    deps = [":arguments"] + [":" + name for name in KINDS],
)

cuda_library(
    name = "renormalise",
    srcs = ["renormalise.cu"],
    hdrs = ["renormalise.h"],
    deps = ["//cuda/common"],
)
