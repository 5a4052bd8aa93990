#pragma once

#include <pybind11/pybind11.h>

namespace sortilege {

void BindLinear(pybind11::module_& module);

}  // namespace sortilege
