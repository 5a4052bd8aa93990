// Questions about tensors that every eager call asks, and that take Python microseconds to answer.
#pragma once

#include <pybind11/pybind11.h>

#include <optional>

#include "cc/tensor.h"

namespace sortilege {

// A plain tensor has memory that holds its values, and is of no subclass with its own rules.
std::optional<TensorView> ViewIfPlain(pybind11::handle value);

// An int of no subclass, such as bool, that fits.
bool IsInt64(pybind11::handle value);

void BindPlain(pybind11::module_& module);

}  // namespace sortilege
