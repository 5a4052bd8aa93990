// Questions about tensors that every eager call asks, and that take Python microseconds to answer.
#pragma once

#include <pybind11/pybind11.h>

namespace sortilege {

// Whether this is a tensor whose memory holds its values, and of no subclass with its own rules.
bool IsPlainTensor(pybind11::handle value);

void BindPlain(pybind11::module_& module);

}  // namespace sortilege
