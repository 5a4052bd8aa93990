// The test behind py/sortilege/_sampling_shortcut.py.
#pragma once

#include <pybind11/pybind11.h>

namespace sortilege {

void BindSamplingShortcut(pybind11::module_& module);

}  // namespace sortilege
