load("@rules_python//python:defs.bzl", "py_binary")

exports_files(["backend.py"])

py_binary(
    name = "pack",
    srcs = ["pack.py"],
    visibility = ["//:__pkg__"],
)
