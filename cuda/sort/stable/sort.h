// Sorts rows stably, with their indices, and may keep only the first of each. docs/contributing.md
// has the design.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/sort/stable/plan.h"

namespace sortilege::sort::stable {

// The turns that it may take on the device, as bits. None changes a result.
enum class Detour : int32_t {
  kTooManyCandidates = 1 << 0,
  kSkippedChunk = 1 << 1,
  kLongLookBack = 1 << 2,
  kSplitWithinTies = 1 << 3,
  kCrowdedLeaf = 1 << 4,
  kWideLeaf = 1 << 5,
  kOverflow = 1 << 6,
};

// A tensor with a stride is [outer][length or kept][stride], and so has outer x stride rows.
struct Strides {
  int64_t input;
  int64_t output;
};

// The values may be the input, at the same stride, if no indices are wanted, or if the plan
// TakesAnyLayout and all are kept.
struct Arguments {
  const void* input;
  void* values;      // Null if only the indices are wanted.
  int64_t* indices;  // Null unless the problem wants them.
  Strides strides;   // Above 1 only if the plan TakesAnyLayout.
  bool is_descending;
  void* scratch;  // As many bytes as the plan asks for, and aligned.

  int32_t* detours = nullptr;  // For tests. It starts at zero, and gets each Detour.
};

// Launches on the current device.
cudaError_t Sort(const Problem& problem, const Plan& plan, const Arguments& arguments,
                 cudaStream_t stream);

}  // namespace sortilege::sort::stable
