// sortilege._kernels: every family's bindings in one extension.

#include <cuda_runtime_api.h>
#include <pybind11/pybind11.h>

#include "cc/linear.h"
#include "cc/plain.h"
#include "cc/sampling.h"
#include "cc/sort.h"
#include "cc/stable_sort.h"

PYBIND11_MODULE(_kernels, module) {
  module.attr("CUDA_VERSION") = CUDART_VERSION;
  sortilege::BindLinear(module);
  sortilege::BindPlain(module);
  sortilege::BindSampling(module);
  sortilege::BindSort(module);
  sortilege::BindStableSort(module);
}
