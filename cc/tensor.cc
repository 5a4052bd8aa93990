#include "cc/tensor.h"

#include <pybind11/gil_safe_call_once.h>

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

TensorView::TensorView(py::handle tensor) {
  if (Torch().dltensor_from_py_object_no_sync(tensor.ptr(), &view_) != 0) {
    throw py::error_already_set();
  }
  Require(view_.device.device_type == kDLCUDA, "CUDA tensors");
}

Dtype TensorView::dtype() const {
  const auto is = [&](int code, int bits) {
    return view_.dtype.code == code && view_.dtype.bits == bits;
  };
  if (is(kDLFloat, 32)) return Dtype::kFloat32;
  if (is(kDLFloat, 16)) return Dtype::kFloat16;
  if (is(kDLBfloat, 16)) return Dtype::kBfloat16;
  if (is(kDLInt, 32)) return Dtype::kInt32;
  Require(is(kDLInt, 64), "float32, float16, bfloat16, int32 or int64");
  return Dtype::kInt64;
}

DeviceScope::DeviceScope(int device) : device_(device) {
  ThrowIfFailed(cudaGetDevice(&previous_));
  // Even for the same device, since a new thread has no context yet for the driver's own functions.
  ThrowIfFailed(cudaSetDevice(device_));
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
