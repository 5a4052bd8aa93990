#pragma once

#include <pybind11/pybind11.h>

namespace sortilege {

void BindStableSort(pybind11::module_& module);

}  // namespace sortilege
