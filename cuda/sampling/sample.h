// Exact top-k sampling from probabilities, in one launch and with no scratch memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/common/dtype.h"

namespace sortilege::sampling {

constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxRows = (1 << 27) - 1;  // Times the largest cluster, that fits a grid.

// One value for each row: element row * stride of `data`, or `constant` if there is no data.
struct RowParameter {
  const void* data = nullptr;
  int64_t stride = 0;
  int64_t constant = 0;
  Dtype dtype = Dtype::kInt64;  // Or int32; for top_k, also float32.
};

enum Parameter { kTopK, kSeed, kOffset, kParameterCount };

// The way that a row went through the kernel. It never changes the token.
enum class Route : int32_t { kInvalid, kGather, kRadixThenGather, kWholeRow, kRadixThenWholeRow };

struct SampleArguments {
  const void* probabilities;  // Each row is contiguous.
  Dtype dtype;
  int rows;
  int vocabulary;
  int64_t row_stride;

  RowParameter parameters[kParameterCount];
  bool seed_is_shared;

  int64_t invalid_token;
  int64_t* tokens;
  int64_t token_stride;

  // For tests, which show that each route is reached and that launch shapes agree.
  Route* routes = nullptr;  // One for each row.
  int cluster_blocks = 0;   // Overrides the plan's, unless 0.
};

// Launches on the current device.
cudaError_t Sample(const SampleArguments& arguments, cudaStream_t stream);

}  // namespace sortilege::sampling
