// Copies factors that the copy engine cannot load into rows that it can.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace sortilege::linear {

// The target is aligned and contiguous, and its rows are padded to a multiple of kAlignmentBytes.
// There is nothing to copy if `rows` is 0.
struct FactorCopy {
  const void* source = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int rows = 0;
  void* target = nullptr;
};

// Of x and the weight, or of the halves of a gated weight.
struct FactorCopies {
  FactorCopy first;
  FactorCopy second;
  int depth;  // It is positive, as is at least one count of rows.
};

// One launch, on the current device.
cudaError_t Align(const FactorCopies& copies, cudaStream_t stream);

}  // namespace sortilege::linear
