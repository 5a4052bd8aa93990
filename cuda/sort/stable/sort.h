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
  kSecondZoom = 1 << 5,
  kRegionOverflow = 1 << 6,
  kLeafOverflow = 1 << 7,
  kGroupSearch = 1 << 8,
  kTieReadAgain = 1 << 9,
};

// From one element of a row to the next. The results are [outer][kept][stride], and so have
// outer x stride rows.
struct Strides {
  int64_t input;
  int64_t output;
};

// Where the input's rows start. A row's number has a digit for each axis, innermost first.
struct RowStarts {
  static constexpr int kMaxAxes = 40;  // No GPU holds the results of 2^40 rows.

  struct Axis {
    int64_t size;
    int64_t stride;
  };

  int count;
  Axis axes[kMaxAxes];
};

// One after another, with no gaps.
constexpr RowStarts WholeRows(int64_t rows, int length) { return {1, {{rows, length}}}; }

// The plan limits the layouts: see TakesAnyLayout and what follows it. If no indices are
// wanted, the values may be the input, in the same layout.
struct Arguments {
  const void* input;
  void* values;      // Null if only the indices are wanted.
  int64_t* indices;  // Null unless the problem wants them.
  Strides strides;
  RowStarts starts;
  bool is_descending;
  void* scratch;  // As many bytes as the plan asks for, and aligned.

  int32_t* detours = nullptr;  // For tests. It starts at zero, and gets each Detour.
};

// Launches on the current device.
cudaError_t Sort(const Problem& problem, const Plan& plan, const Arguments& arguments,
                 cudaStream_t stream);

}  // namespace sortilege::sort::stable
