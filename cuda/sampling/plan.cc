#include "cuda/sampling/plan.h"

#include <cstdint>

#include "cuda/select/shape.h"

namespace sortilege::sampling {
namespace {

// A block with fewer steps than this is mostly overhead.
constexpr int kFewSteps = 2;

// Larger clusters than this are hard to place, and crowd some multiprocessors unless others are
// left over.
constexpr int kEasyClusterBlocks = 4;

// The most steps that a block should take before its row is split further.
int StepLimit(int64_t rows, int blocks, int multiprocessors) {
  const int larger = 2 * blocks;
  const int room = larger <= kEasyClusterBlocks ? multiprocessors : multiprocessors * 3 / 4;
  if (rows * larger <= room) return kFewSteps;
  // With a multiprocessor to each block, long slices pay for the selection only once.
  if (rows * blocks <= multiprocessors) return select::kMaxRememberedSteps;
  // In several waves, shorter ones are still in L2 when their winners are read again.
  return select::kMaxRememberedSteps / 2;
}

}  // namespace

int PlanClusterBlocks(int rows, int row_bytes, int multiprocessors) {
  int blocks = select::kMinClusterBlocks;
  for (; blocks < select::kMaxClusterBlocks; blocks *= 2) {
    const int step_bytes = blocks * select::kThreads * select::kVectorBytes;
    if (row_bytes <= step_bytes * StepLimit(rows, blocks, multiprocessors)) break;
  }
  return blocks;
}

int ResidentRows(int cluster_blocks, int multiprocessors) {
  return multiprocessors * select::kBlocksPerMultiprocessor / cluster_blocks;
}

}  // namespace sortilege::sampling
