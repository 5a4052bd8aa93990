"""Lets @pinned declare the toolchain that upstream's pybind11_bazel needs. No stand-in reads it."""

def _py_cc_toolchain(_ctx):
    return [platform_common.ToolchainInfo()]

py_cc_toolchain = rule(
    _py_cc_toolchain,
    attrs = {"headers": attr.label(), "python_version": attr.string()},
)
