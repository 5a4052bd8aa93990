#include "cuda/sampling/plan.h"

#include <cstdint>

#include "cuda/select/shape.h"

namespace sortilege::sampling {
namespace {

// A block with fewer steps than this is mostly overhead.
constexpr int kFewSteps = 4;

// Blocks that start under the previous kernel take the first free places, so some multiprocessors
// get two while others get none. A grid up to this size has room to spare for that.
int RoomyGrid(int multiprocessors) { return multiprocessors * 3 / 4; }

// The most steps that a block should take before its row is split further.
int StepLimit(int64_t rows, int blocks, bool writes_rows, int multiprocessors) {
  if (rows * 2 * blocks <= RoomyGrid(multiprocessors)) return kFewSteps;
  // With a multiprocessor to each block, long slices pay for the selection only once.
  if (rows * blocks <= multiprocessors) return select::kMaxRememberedSteps;
  // In several waves, shorter ones are still in L2 when their winners are read again, or all of
  // them.
  return select::kMaxRememberedSteps / (writes_rows ? 4 : 2);
}

}  // namespace

int PlanClusterBlocks(int rows, int row_bytes, bool writes_rows, int multiprocessors) {
  int blocks = select::kMinClusterBlocks;
  for (; blocks < select::kMaxClusterBlocks; blocks *= 2) {
    const int step_bytes = blocks * select::kThreads * select::kVectorBytes;
    if (row_bytes <= step_bytes * StepLimit(rows, blocks, writes_rows, multiprocessors)) break;
  }
  return blocks;
}

int PlanBlocksPerMultiprocessor(int rows, int cluster_blocks, int multiprocessors) {
  // Larger clusters cannot reach every multiprocessor, so their last blocks would have to wait.
  const int64_t grid = int64_t{rows} * cluster_blocks;
  const bool one_each = cluster_blocks == select::kMinClusterBlocks &&
                        grid > RoomyGrid(multiprocessors) && grid <= multiprocessors;
  return one_each ? 1 : select::kBlocksPerMultiprocessor;
}

}  // namespace sortilege::sampling
