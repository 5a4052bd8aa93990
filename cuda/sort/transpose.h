// Transposes a batch of matrices, to lay long rows out whole for a sort and to put them back.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace sortilege::sort {

// Both tensors are contiguous, and apart.
struct Transposition {
  const void* input;  // [matrices][height][width]
  void* output;       // [matrices][width][height]
  int element_bytes;  // 2, 4 or 8.
  int64_t matrices;
  int64_t height;
  int64_t width;
};

// Launches on the current device.
cudaError_t Transpose(const Transposition& transposition, cudaStream_t stream);

}  // namespace sortilege::sort
