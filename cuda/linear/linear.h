// Linear layers: one launch, no scratch memory, and the same bits for a token in any batch.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>

#include "cuda/common/dtype.h"
#include "cuda/linear/plan.h"

namespace sortilege::linear {

constexpr int kMaxExtent = 2'000'000'000;  // Of M, N and K.

// A matrix that is multiplied. Its rows are contiguous, and start at multiples of kAlignmentBytes.
struct Factor {
  const void* data;
  int64_t row_stride;  // In elements, as are all strides here.
};

// One value for each token and feature, in any layout. Absent if it has no data.
struct Table {
  void* data = nullptr;
  Dtype dtype;
  int64_t token_stride;
  int64_t feature_stride;
};

enum class Gate { kNone, kSilu, kGeluTanh };

// out = x * transpose(weight) + bias + residual
//
// With a gate there is nothing to add, and out = gate(first half) * second half of the features.
// Each half then has a multiple of kGateRun of them, and `out` has the factors' dtype.
struct LinearArguments {
  Dtype dtype;  // Of the factors: float16 or bfloat16. The tables have that, or float32.
  int tokens;   // These three are M, N and K, and are positive.
  int features;
  int depth;
  Factor x;
  Factor weight;
  Table bias;
  Table residual;  // May be `out` itself.
  Table out;
  Gate gate = Gate::kNone;

  // For tests, which show that all tilings agree.
  std::optional<Tiling> tiling;
};

// Launches on the current device.
cudaError_t Linear(const LinearArguments& arguments, cudaStream_t stream);

}  // namespace sortilege::linear
