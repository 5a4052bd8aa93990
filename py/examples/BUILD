load("@rules_python//python:defs.bzl", "py_binary")

package(default_visibility = ["//visibility:public"])

exports_files(["quickstart.py"])

py_binary(
    name = "generate",
    srcs = ["generate.py"],
    deps = ["//py/sortilege"],
)

py_binary(
    name = "quickstart",
    srcs = ["quickstart.py"],
    deps = ["//py/sortilege"],
)
