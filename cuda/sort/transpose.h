// Transposes a batch of matrices, to lay long rows out whole for a sort and to put them back.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace sortilege::sort {

// The output is contiguous, and apart from the input.
struct Transposition {
  const void* input;  // [matrices][height][width]
  void* output;       // [matrices][width][height]
  int element_bytes;  // 2, 4 or 8.
  int64_t matrices;
  int64_t height;
  int64_t width;
  int64_t matrix_stride;  // Of the input.
  int64_t row_stride;
  int64_t column_stride;
};

// Launches on the current device.
cudaError_t Transpose(const Transposition& transposition, cudaStream_t stream);

}  // namespace sortilege::sort
