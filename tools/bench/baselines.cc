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

void* DataOrNull(pybind11::handle tensor) {
  return tensor.is_none() ? nullptr : TensorView(tensor).data();
}

// Without scratch, it only returns how many bytes that needs. `indices` has two int32 rows, of
// which the first is read and the second written.
size_t SortWithCub(pybind11::handle row, pybind11::handle out, pybind11::handle scratch,
                   pybind11::handle indices) {
  const TensorView input(row);
  const DeviceScope device(input.device());
  const int length = input.size(0);
  auto* const given = static_cast<int32_t*>(DataOrNull(indices));
  size_t bytes = scratch.is_none() ? 0 : TensorView(scratch).size(0);
  ThrowIfFailed(CubSort({input.data(), TensorView(out).data(), input.dtype(), length, given,
                         given ? given + length : nullptr},
                        DataOrNull(scratch), &bytes, device.stream()));
  return bytes;
}

}  // namespace
}  // namespace sortilege::bench

PYBIND11_MODULE(_baselines, module) {
  module.def("read", &sortilege::bench::ReadTensor);
  module.def("cub_sort", &sortilege::bench::SortWithCub);
}
