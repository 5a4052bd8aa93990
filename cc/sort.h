#pragma once

#include <pybind11/pybind11.h>

namespace sortilege {

void BindSort(pybind11::module_& module);

}  // namespace sortilege
