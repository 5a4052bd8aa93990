#include "cc/plain.h"

#include <pybind11/gil_safe_call_once.h>

#include <cstring>
#include <optional>
#include <string_view>

#include "cc/tensor.h"

namespace sortilege {
namespace {

namespace py = pybind11;

// Python finds an attribute sooner by such a name.
py::str Interned(const char* name) {
  return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name));
}

struct TorchObjects {
  py::module_ torch = py::module_::import("torch");
  py::object tensor = torch.attr("Tensor");
  py::object parameter = torch.attr("nn").attr("Parameter");
  py::object dtype = torch.attr("dtype");
  py::object generator = torch.attr("Generator");
  py::object bindings = torch.attr("_C");
  py::object is_neg = tensor.attr("is_neg");
  py::object is_grad_enabled = torch.attr("is_grad_enabled");
  py::object watchers[5] = {
      bindings.attr("_len_torch_dispatch_stack"),
      bindings.attr("_is_torch_function_mode_enabled"),
      bindings.attr("_are_functorch_transforms_active"),
      bindings.attr("_is_tracing"),
      bindings.attr("_autograd").attr("_profiler_enabled"),
  };
  py::object forward_mode = torch.attr("autograd").attr("forward_ad");
  py::str forward_level = Interned("_current_level");
  py::str requires_grad = Interned("requires_grad");
  py::str current_device = Interned("_cuda_getDevice");  // A build without CUDA lacks it.
};

const TorchObjects& Torch() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<TorchObjects> objects;
  return objects.call_once_and_store_result([] { return TorchObjects(); }).get_stored();
}

// py::isinstance would ask PyTorch's metaclass, which is slow to say no.
bool IsTensor(py::handle value) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(Torch().tensor.ptr()));
}

// Whether function(), or function(argument), gives a true value. pybind11's calls take longer.
bool Holds(py::handle function, py::handle argument = {}) {
  PyObject* const result = PyObject_Vectorcall(function.ptr(), &argument.ptr(), bool(argument), {});
  if (result == nullptr) throw py::error_already_set();
  return PyObject_IsTrue(py::reinterpret_steal<py::object>(result).ptr());
}

// Whether nothing traces, transforms or watches the calls that are made.
bool IsPlainContext() {
  const TorchObjects& torch = Torch();
  for (const py::handle is_watching : torch.watchers) {
    if (Holds(is_watching)) return false;
  }
  return torch.forward_mode.attr(torch.forward_level).cast<int>() < 0;
}

// A plain tensor has memory that holds its values, is of no subclass with its own rules, and needs
// no gradient.
std::optional<TensorView> ViewIfPlain(py::handle tensor) {
  const TorchObjects& torch = Torch();
  const py::handle type = py::type::handle_of(tensor);
  if (!type.is(torch.tensor) && !type.is(torch.parameter)) return std::nullopt;
  if (tensor.attr(torch.requires_grad).cast<bool>() && Holds(torch.is_grad_enabled)) {
    return std::nullopt;
  }
  if (Holds(torch.is_neg, tensor)) return std::nullopt;
  try {
    const TensorView view = TensorView::OnAnyDevice(tensor);
    // Autograd has tensors of zeros with no memory, which only the dispatcher fills in.
    if (view.data() != nullptr) return view;
  } catch (const py::error_already_set&) {
    // A sparse, nested or meta tensor has no view.
  }
  return std::nullopt;
}

// See py/sortilege/_repeats.py. Each entry starts with the value's type, and tells its own length.
class Signature {
 public:
  // None unless the call is plain, each value has an entry, and they all fit.
  static py::object Of(const py::tuple& values, bool numbers_vary) {
    if (!IsPlainContext()) return py::none();
    Signature signature(numbers_vary);
    for (const py::handle value : values) {
      if (!(PyTuple_CheckExact(value.ptr()) ? signature.AddTuple(value) : signature.Add(value))) {
        return py::none();
      }
    }
    if (signature.uses_cuda_) {
      signature.Append(Torch().bindings.attr(Torch().current_device)().cast<int>());
    }
    if (signature.size_ > kMostBytes) return py::none();
    return py::bytes(signature.bytes_, signature.size_);
  }

 private:
  static constexpr size_t kMostBytes = 2048;

  explicit Signature(bool numbers_vary) : numbers_vary_(numbers_vary) {}

  bool AddTuple(py::handle tuple) {
    const auto values = py::reinterpret_borrow<py::tuple>(tuple);
    Append(Py_TYPE(tuple.ptr()), values.size());
    for (const py::handle value : values) {
      if (!Add(value)) return false;
    }
    return true;
  }

  bool Add(py::handle value) {
    PyObject* const object = value.ptr();
    const py::handle type = py::type::handle_of(value);
    Append(type.ptr());
    if (value.is_none() || PyBool_Check(object) || type.is(Torch().dtype)) {
      Append(object);  // There is one object for each of these, and it lives for good.
    } else if (PyLong_CheckExact(object)) {
      int overflow;
      AddNumber(PyLong_AsLongLongAndOverflow(object, &overflow));
      return overflow == 0;
    } else if (PyFloat_CheckExact(object)) {
      AddNumber(PyFloat_AS_DOUBLE(object));
    } else if (PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object)) {
      const auto text = value.cast<std::string_view>();
      Append(text.size());
      AppendBytes(text.data(), text.size());
    } else {
      return IsTensor(value) ? AddTensor(value) : type.is(Torch().generator);
    }
    return true;
  }

  template <typename Number>
  void AddNumber(Number number) {
    if (!numbers_vary_) return Append(number);
    int comparisons = 0;
    for (const Number edge : {INT32_MIN, 0, 1, INT32_MAX}) {
      comparisons = comparisons << 2 | (number <= edge) << 1 | (number >= edge);
    }
    Append(comparisons);
  }

  bool AddTensor(py::handle tensor) {
    const std::optional<TensorView> view = ViewIfPlain(tensor);
    if (!view) return false;
    uses_cuda_ |= view->any_device().device_type == kDLCUDA;
    Append(view->any_device(), view->any_dtype(), view->rank());
    for (int axis = 0; axis < view->rank(); ++axis) Append(view->size(axis), view->stride(axis));
    return true;
  }

  template <typename... Values>
  void Append(Values... values) {
    (AppendBytes(&values, sizeof(values)), ...);
  }

  void AppendBytes(const void* bytes, size_t count) {
    if (size_ + count <= kMostBytes) std::memcpy(bytes_ + size_, bytes, count);
    size_ += count;
  }

  const bool numbers_vary_;
  bool uses_cuda_ = false;
  size_t size_ = 0;
  char bytes_[kMostBytes];
};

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

void BindPlain(py::module_& module) {
  module.def("may_overlap", &MayOverlap);
  module.def("signature", &Signature::Of);
}

}  // namespace sortilege
