#include "cc/plain.h"

#include <pybind11/gil_safe_call_once.h>

#include <string>
#include <string_view>

namespace sortilege {
namespace {

namespace py = pybind11;

struct TorchObjects {
  py::module_ torch = py::module_::import("torch");
  py::object tensor = torch.attr("Tensor");
  py::object parameter = torch.attr("nn").attr("Parameter");
  py::object dtype = torch.attr("dtype");
  py::object is_neg = tensor.attr("is_neg");
  py::str requires_grad = "requires_grad";
};

const TorchObjects& Torch() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<TorchObjects> objects;
  return objects.call_once_and_store_result([] { return TorchObjects(); }).get_stored();
}

// py::isinstance would ask PyTorch's metaclass, which is slow to say no.
bool IsTensor(py::handle value) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(Torch().tensor.ptr()));
}

std::optional<TensorView> ViewIfUntracked(py::handle tensor, bool records_gradients) {
  const std::optional<TensorView> view = ViewIfPlain(tensor);
  const bool is_tracked =
      view && records_gradients && tensor.attr(Torch().requires_grad).cast<bool>();
  return is_tracked ? std::nullopt : view;
}

bool ArePlain(const py::tuple& values, bool records_gradients) {
  for (const py::handle value : values) {
    if (IsTensor(value) && !ViewIfUntracked(value, records_gradients)) return false;
  }
  return true;
}

template <typename... Values>
void Append(std::string& bytes, Values... values) {
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

// Each entry starts with the value's type, and tells its own length.
bool AppendSignature(std::string& bytes, py::handle value, bool records_gradients) {
  PyObject* const object = value.ptr();
  Append(bytes, Py_TYPE(object));
  if (IsTensor(value)) {
    const std::optional<TensorView> view = ViewIfUntracked(value, records_gradients);
    if (!view) return false;
    Append(bytes, view->any_device(), view->any_dtype(), view->rank());
    for (int axis = 0; axis < view->rank(); ++axis) {
      Append(bytes, view->size(axis), view->stride(axis));
    }
  } else if (IsInt64(value)) {
    Append(bytes, value.cast<int64_t>());
  } else if (PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object)) {
    const auto text = value.cast<std::string_view>();
    Append(bytes, text.size());
    bytes += text;
  } else if (value.is_none() || PyBool_Check(object) ||
             py::type::handle_of(value).is(Torch().dtype)) {
    Append(bytes, object);  // There is one object for each of these, and it lives for good.
  } else {
    return false;
  }
  return true;
}

py::object Signature(const py::tuple& values, bool records_gradients) {
  constexpr int kUsualBytes = 320;
  std::string bytes;
  bytes.reserve(kUsualBytes);
  for (const py::handle value : values) {
    if (!AppendSignature(bytes, value, records_gradients)) return py::none();
  }
  return py::bytes(bytes);
}

bool MayOverlap(py::handle out, const py::tuple& others) {
  const AddressRange range = TensorView::OnAnyDevice(out).addresses();
  for (const py::handle value : others) {
    if (!IsTensor(value)) continue;
    const AddressRange other = TensorView::OnAnyDevice(value).addresses();
    if (other.start < range.end && range.start < other.end) return true;
  }
  return false;
}

}  // namespace

std::optional<TensorView> ViewIfPlain(py::handle value) {
  const TorchObjects& torch = Torch();
  const py::handle type = py::type::handle_of(value);
  if (!type.is(torch.tensor) && !type.is(torch.parameter)) return std::nullopt;
  PyObject* const is_negated = PyObject_CallOneArg(torch.is_neg.ptr(), value.ptr());
  if (is_negated == nullptr) throw py::error_already_set();
  if (py::reinterpret_steal<py::bool_>(is_negated)) return std::nullopt;
  try {
    const TensorView view = TensorView::OnAnyDevice(value);
    // Autograd has tensors of zeros with no memory, which only the dispatcher fills in.
    if (view.data() != nullptr) return view;
  } catch (const py::error_already_set&) {
    // A sparse, nested or meta tensor has no view.
  }
  return std::nullopt;
}

bool IsInt64(py::handle value) {
  if (!PyLong_CheckExact(value.ptr())) return false;
  int overflow;
  PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  return overflow == 0;
}

void BindPlain(py::module_& module) {
  module.def("are_plain", &ArePlain);
  module.def("may_overlap", &MayOverlap);
  module.def("signature", &Signature);
}

}  // namespace sortilege
