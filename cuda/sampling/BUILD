load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cuda//cuda:defs.bzl", "cuda_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "arguments",
    hdrs = ["sample.h"],
    deps = [
        "//cuda/common:dtype",
        "//cuda/select:plan",
    ],
)

# The kernels for each kind of input and block, as targets of their own that compile in parallel.
KINDS = {
    "{}_{}{}_{}".format(
        dtype.lower(),
        kind,
        suffix,
        block.lower(),
    ): [
        "-DSORTILEGE_DTYPE=k" + dtype,
        "-DSORTILEGE_ARE_LOGITS={}".format(int(kind == "logits")),
        "-DSORTILEGE_SURVEYS={}".format(int(suffix != "")),
        "-DSORTILEGE_BLOCK=k{}Block".format(block),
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
    for block in [
        "Usual",
        "Small",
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
    deps = [
        ":arguments",
        "//cuda/common",
    ] + [":" + name for name in KINDS],
)

cuda_library(
    name = "renormalise",
    srcs = ["renormalise.cu"],
    hdrs = ["renormalise.h"],
    deps = ["//cuda/common"],
)
