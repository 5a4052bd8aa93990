#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "cuda/common/dtype.h"

namespace sortilege::bench {

// cub::DeviceRadixSort::SortKeys. Without `scratch`, it only sets `scratch_bytes`.
cudaError_t CubSort(const void* input, void* output, Dtype dtype, int length, void* scratch,
                    size_t* scratch_bytes, cudaStream_t stream);

}  // namespace sortilege::bench
