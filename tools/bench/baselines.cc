// tools.bench._baselines: kernels that only the benchmarks call.

#include <pybind11/pybind11.h>

#include "cc/tensor.h"
#include "tools/bench/cub_sort.h"
#include "tools/bench/read.h"

namespace sortilege::bench {
namespace {

void ReadTensor(pybind11::handle tensor, int64_t bytes, pybind11::handle sink) {
  const TensorView input(tensor);
  const DeviceScope device(input.device());
  ThrowIfFailed(
      Read(input.data(), bytes, static_cast<uint32_t*>(TensorView(sink).data()), device.stream()));
}

// Without scratch, it only returns how many bytes that needs.
size_t SortWithCub(pybind11::handle row, pybind11::handle out, pybind11::handle scratch) {
  const TensorView input(row);
  const DeviceScope device(input.device());
  size_t bytes = scratch.is_none() ? 0 : TensorView(scratch).size(0);
  ThrowIfFailed(CubSort(input.data(), TensorView(out).data(), input.dtype(), input.size(0),
                        scratch.is_none() ? nullptr : TensorView(scratch).data(), &bytes,
                        device.stream()));
  return bytes;
}

}  // namespace
}  // namespace sortilege::bench

PYBIND11_MODULE(_baselines, module) {
  module.def("read", &sortilege::bench::ReadTensor);
  module.def("cub_sort", &sortilege::bench::SortWithCub);
}
