// Turns rows that the sampler has filtered into probabilities that sum to 1, in place.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/common/dtype.h"

namespace sortilege::sampling {

struct FilteredRows {
  void* values;  // Contiguous. A negative probability counts as 0.
  Dtype dtype;
  bool are_logarithms;  // Only in float32, since the weights are kept in their place.
  int rows;
  int vocabulary;
};

// Launches on the current device. A row with a NaN or no mass becomes all NaN.
cudaError_t Renormalise(const FilteredRows& filtered, cudaStream_t stream);

}  // namespace sortilege::sampling
