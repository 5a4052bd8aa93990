package(default_visibility = ["//visibility:public"])

exports_files(["bin/nvcc"])

filegroup(
    name = "compiler",
    srcs = glob([
        "bin/**",
        "nvvm/**",
    ]),
)

cc_library(
    name = "cuda_runtime_static",
    srcs = ["lib/libcudart_static.a"],
    hdrs = glob(["include/**"]),
    includes = [
        "include",
        "include/cccl",
    ],
    linkopts = [
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
)
