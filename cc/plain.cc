#include "cc/plain.h"

#include <pybind11/gil_safe_call_once.h>

namespace sortilege {
namespace {

namespace py = pybind11;

struct TorchObjects {
  py::module_ torch = py::module_::import("torch");
  py::object tensor = torch.attr("Tensor");
  py::object parameter = torch.attr("nn").attr("Parameter");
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

bool ArePlain(const py::tuple& values, bool records_gradients) {
  for (const py::handle value : values) {
    if (!IsTensor(value)) continue;
    if (!ViewIfPlain(value)) return false;
    if (records_gradients && value.attr(Torch().requires_grad).cast<bool>()) return false;
  }
  return true;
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

void BindPlain(py::module_& module) {
  module.def("are_plain", &ArePlain);
  module.def("may_overlap", &MayOverlap);
}

}  // namespace sortilege
