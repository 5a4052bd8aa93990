load("@rules_python//python:defs.bzl", "py_binary")

package(default_visibility = ["//:__pkg__"])

exports_files(["run.py"])

py_binary(
    name = "pack",
    srcs = ["pack.py"],
)
