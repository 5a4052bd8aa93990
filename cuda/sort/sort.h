// Sorts the values in each row of a matrix. docs/contributing.md has the design.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/common/dtype.h"

namespace sortilege::sort {

// The turns that a sort may take on the device, as bits. None changes a result.
enum class Detour : int32_t {
  kCrowdedBin = 1 << 0,
  kMergeSort = 1 << 1,
  kOverflow = 1 << 2,
  kSeveralSections = 1 << 3,
  kFill = 1 << 4,
  kLeaf = 1 << 5,
  kStrays = 1 << 6,
  kFillOfWideDigit = 1 << 7,
  kLateTicket = 1 << 8,
  kEarlyExit = 1 << 9,
  kStandIn = 1 << 10,
  kSplit = 1 << 11,  // A split at each later level has the next bit.
};

struct SortArguments {
  const void* input;  // Both are contiguous. The output is the input, or else apart from it.
  void* output;
  Dtype dtype;
  int64_t rows;
  int length;
  bool is_descending;
  void* scratch;  // As many bytes as the plan asks for, and aligned.

  int32_t* detours = nullptr;  // For tests. It starts at zero, and gets each Detour.
};

struct Plan;

// Launches on the current device.
cudaError_t Sort(const SortArguments& arguments, const Plan& plan, cudaStream_t stream);

}  // namespace sortilege::sort
