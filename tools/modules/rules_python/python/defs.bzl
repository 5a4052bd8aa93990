"""Bazel 7 has these rules built in."""

load("@bazel_tools//tools/python:toolchain.bzl", builtin_runtime_pair = "py_runtime_pair")

py_binary = native.py_binary
py_library = native.py_library
py_runtime = native.py_runtime
py_test = native.py_test
py_runtime_pair = builtin_runtime_pair
