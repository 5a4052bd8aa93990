// tools.bench._baselines: kernels that only the benchmarks call.

#include <pybind11/pybind11.h>

#include "cc/tensor.h"
#include "tools/bench/read.h"

namespace sortilege::bench {
namespace {

void ReadTensor(pybind11::handle tensor, int64_t bytes, pybind11::handle sink) {
  const TensorView input(tensor);
  const DeviceScope device(input.device());
  ThrowIfFailed(
      Read(input.data(), bytes, static_cast<uint32_t*>(TensorView(sink).data()), device.stream()));
}

}  // namespace
}  // namespace sortilege::bench

PYBIND11_MODULE(_baselines, module) { module.def("read", &sortilege::bench::ReadTensor); }
