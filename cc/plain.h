// Questions about tensors that every eager call asks, and that take Python microseconds to answer.
#pragma once

#include <pybind11/pybind11.h>

namespace sortilege {

void BindPlain(pybind11::module_& module);

}  // namespace sortilege
