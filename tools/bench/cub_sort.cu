#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_radix_sort.cuh>

#include "tools/bench/cub_sort.h"

namespace sortilege::bench {

cudaError_t CubSort(const void* input, void* output, Dtype dtype, int length, void* scratch,
                    size_t* scratch_bytes, cudaStream_t stream) {
  const auto sort_as = [&](auto element) {
    using Element = decltype(element);
    return cub::DeviceRadixSort::SortKeys(
        scratch, *scratch_bytes, static_cast<const Element*>(input), static_cast<Element*>(output),
        length, 0, 8 * sizeof(Element), stream);
  };
  if (dtype == Dtype::kFloat16) return sort_as(__half());
  if (dtype == Dtype::kBfloat16) return sort_as(__nv_bfloat16());
  return dtype == Dtype::kFloat32 ? sort_as(float()) : sort_as(int());
}

}  // namespace sortilege::bench
