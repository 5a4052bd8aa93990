// PyTorch tensors, devices and streams, by way of DLPack's C exchange API. Nothing here links to
// libtorch, so one build serves every PyTorch release that has that API.
#pragma once

#include <cuda_runtime_api.h>
#include <dlpack/dlpack.h>
#include <pybind11/pybind11.h>

#include <cstdint>

#include "cuda/common/dtype.h"

namespace sortilege {

// The Python front end checks arguments. This keeps a caller that goes around it from reaching
// memory outside its tensors.
void Require(bool condition, const char* expectation);

// Raises RuntimeError.
void ThrowIfFailed(cudaError_t error);

struct AddressRange {
  uintptr_t start, end;
};

// Borrows from a tensor, which has to outlive it.
class TensorView {
 public:
  // Requires a CUDA tensor.
  explicit TensorView(pybind11::handle tensor);
  static TensorView OnAnyDevice(pybind11::handle tensor);

  void* data() const { return static_cast<char*>(view_.data) + view_.byte_offset; }
  int device() const { return view_.device.device_id; }
  int rank() const { return view_.ndim; }
  int64_t size(int axis) const { return view_.shape[axis]; }
  int64_t stride(int axis) const { return view_.strides[axis]; }
  Dtype dtype() const;
  DLDataType any_dtype() const { return view_.dtype; }
  DLDevice any_device() const { return view_.device; }
  bool has(Dtype dtype) const;
  // As a 0-d tensor has too.
  bool has_value_for_each(int64_t rows) const {
    return rank() == 0 || (rank() == 1 && size(0) == rows);
  }
  // A 0-d tensor as one of shape [1].
  TensorView WithAnAxis() const;
  // From its first element to past its last. Both are 0 if it has none.
  AddressRange addresses() const;

 private:
  TensorView() = default;

  DLTensor view_;
};

// Makes a device current while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  // PyTorch's current stream on that device.
  cudaStream_t stream() const;

  // Calls launch(stream()), which returns an error code.
  template <typename Function>
  void Launch(Function launch) const {
    const cudaStream_t current = stream();
    // A launch blocks while the queue is full, and other threads should not wait for that.
    const pybind11::gil_scoped_release unlocked;
    ThrowIfFailed(launch(current));
  }

 private:
  int device_;
  int previous_;
};

}  // namespace sortilege
