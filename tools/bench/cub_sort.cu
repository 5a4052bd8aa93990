#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_radix_sort.cuh>

#include "tools/bench/cub_sort.h"

namespace sortilege::bench {

cudaError_t CubSort(const CubRow& row, void* scratch, size_t* scratch_bytes, cudaStream_t stream) {
  const auto sort_as = [&](auto element) {
    using Element = decltype(element);
    const auto* input = static_cast<const Element*>(row.input);
    auto* output = static_cast<Element*>(row.output);
    constexpr int kBits = 8 * sizeof(Element);
    if (row.input_indices) {
      return cub::DeviceRadixSort::SortPairs(scratch, *scratch_bytes, input, output,
                                             row.input_indices, row.output_indices, row.length, 0,
                                             kBits, stream);
    }
    return cub::DeviceRadixSort::SortKeys(scratch, *scratch_bytes, input, output, row.length, 0,
                                          kBits, stream);
  };
  if (row.dtype == Dtype::kFloat16) return sort_as(__half());
  if (row.dtype == Dtype::kBfloat16) return sort_as(__nv_bfloat16());
  return row.dtype == Dtype::kFloat32 ? sort_as(float()) : sort_as(int());
}

}  // namespace sortilege::bench
