#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "cuda/common/dtype.h"

namespace sortilege::bench {

struct CubRow {
  const void* input;
  void* output;
  Dtype dtype;
  int length;
  const int32_t* input_indices;  // Both may be null.
  int32_t* output_indices;
};

// cub::DeviceRadixSort's SortKeys or SortPairs. Without `scratch`, it only sets `scratch_bytes`.
cudaError_t CubSort(const CubRow& row, void* scratch, size_t* scratch_bytes, cudaStream_t stream);

}  // namespace sortilege::bench
