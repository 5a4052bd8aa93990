"""C++ targets that compile against the pinned pybind11."""

def _with_pybind11(copts = [], deps = [], **attributes):
    return dict(
        attributes,
        copts = copts + ["-fexceptions", "-fvisibility=hidden"],
        deps = deps + ["@pinned//:pybind11"],
    )

def pybind_library(name, **attributes):
    """Binding code for an extension to link."""
    native.cc_library(name = name, **_with_pybind11(**attributes))

def pybind_extension(name, **attributes):
    """A module that Python can import, built as `<name>.so`."""
    native.cc_binary(name = name + ".so", linkshared = True, **_with_pybind11(**attributes))
