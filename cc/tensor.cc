#include "cc/tensor.h"

#include <pybind11/gil_safe_call_once.h>

#include <climits>
#include <stdexcept>
#include <string>

namespace sortilege {
namespace {

namespace py = pybind11;

const DLPackExchangeAPI& Torch() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<const DLPackExchangeAPI*> api;
  const auto look_up = [] {
    const py::capsule capsule =
        py::module_::import("torch").attr("Tensor").attr("__dlpack_c_exchange_api__");
    return capsule.get_pointer<const DLPackExchangeAPI>();
  };
  return *api.call_once_and_store_result(look_up).get_stored();
}

}  // namespace

void Require(bool condition, const char* expectation) {
  if (!condition) throw py::value_error(std::string("the kernel expects ") + expectation);
}

void ThrowIfFailed(cudaError_t error) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string("Sortilege could not launch its kernel: ") +
                           cudaGetErrorString(error));
}

TensorView::TensorView(py::handle tensor) : TensorView(OnAnyDevice(tensor)) {
  Require(view_.device.device_type == kDLCUDA, "CUDA tensors");
}

TensorView TensorView::OnAnyDevice(py::handle tensor) {
  TensorView borrowed;
  if (Torch().dltensor_from_py_object_no_sync(tensor.ptr(), &borrowed.view_) != 0) {
    throw py::error_already_set();
  }
  return borrowed;
}

bool TensorView::has(Dtype dtype) const {
  const bool is_integer = dtype == Dtype::kInt32 || dtype == Dtype::kInt64;
  const int code = is_integer ? kDLInt : dtype == Dtype::kBfloat16 ? kDLBfloat : kDLFloat;
  return view_.dtype.code == code && view_.dtype.bits == CHAR_BIT * ElementBytes(dtype);
}

Dtype TensorView::dtype() const {
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16, Dtype::kInt32}) {
    if (has(dtype)) return dtype;
  }
  Require(has(Dtype::kInt64), "float32, float16, bfloat16, int32 or int64");
  return Dtype::kInt64;
}

TensorView TensorView::WithAnAxis() const {
  static int64_t one = 1;
  TensorView result = *this;
  if (rank() == 0) {
    result.view_.ndim = 1;
    result.view_.shape = result.view_.strides = &one;
  }
  return result;
}

AddressRange TensorView::addresses() const {
  int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (size(axis) == 0) return {};
    last += (size(axis) - 1) * stride(axis);
  }
  const auto start = reinterpret_cast<uintptr_t>(data());
  return {start, start + (last + 1) * (view_.dtype.bits / CHAR_BIT)};
}

DeviceScope::DeviceScope(int device) : device_(device) {
  ThrowIfFailed(cudaGetDevice(&previous_));
  if (previous_ != device_) ThrowIfFailed(cudaSetDevice(device_));
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) cudaSetDevice(previous_);
}

cudaStream_t DeviceScope::stream() const {
  void* stream = nullptr;
  if (Torch().current_work_stream(kDLCUDA, device_, &stream) != 0) throw py::error_already_set();
  return static_cast<cudaStream_t>(stream);
}

}  // namespace sortilege
