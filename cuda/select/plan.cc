#include "cuda/select/plan.h"

#include <cstdint>

#include "cuda/common/integers.h"
#include "cuda/select/shape.h"

namespace sortilege::select {
namespace {

// A block with fewer steps than this is mostly overhead.
constexpr int kFewSteps = 2;

int Steps(int row_bytes, int blocks) {
  return DivideUp(row_bytes, blocks * kThreads * kVectorBytes);
}

// Whether each block is sure to find a multiprocessor of its own. A cluster has to lie within one
// part of the GPU, so clusters of more than two cannot reach them all.
bool Spreads(int64_t rows, int blocks, int multiprocessors) {
  return rows * blocks <= (blocks <= 2 ? multiprocessors : multiprocessors * 3 / 4);
}

// Whether a row should go to more blocks than these.
bool ShouldSplit(int rows, int row_bytes, int blocks, bool writes_rows, int multiprocessors) {
  const int steps = Steps(row_bytes, blocks);
  if (Spreads(rows, NextLargerCluster(blocks), multiprocessors)) return steps > kFewSteps;
  // With a multiprocessor to each block, long slices pay for the selection only once.
  if (blocks > 1 && Spreads(rows, blocks, multiprocessors)) {
    return steps > kMaxRememberedSteps;
  }
  // Where blocks share them, three to a row would load them unevenly.
  if (blocks == 3) return true;
  // Shorter slices are still in L2 when their winners are read again, or all of them.
  return steps > kMaxRememberedSteps / (writes_rows ? 4 : 2);
}

}  // namespace

bool SuitsSmallBlocks(int rows, int row_bytes, int element_bytes, int k, int multiprocessors) {
  // One warp loads such a row at once, and more would only make each barrier slower.
  constexpr int kTinyRowBytes = 2048;
  if (row_bytes <= kTinyRowBytes) return true;
  // Radix selection takes two more reads, which pay only on shorter rows. Some rows need it a
  // little below the k at which most do, and the launch waits for those.
  constexpr int kMostRadixBytes = 12 * 1024;
  const bool needs_radix = k > MostBoundedK(element_bytes) * 7 / 8 && k <= kMaxGatheredK;
  return rows > multiprocessors * kUsualBlock.per_multiprocessor &&
         row_bytes <= (needs_radix ? kMostRadixBytes : kSmallBlock.MaxLoneRowBytes());
}

int PlanClusterBlocks(int rows, int row_bytes, bool writes_rows, int multiprocessors) {
  int blocks = 1;
  while (blocks < kMaxClusterBlocks &&
         ShouldSplit(rows, row_bytes, blocks, writes_rows, multiprocessors)) {
    blocks = NextLargerCluster(blocks);
  }
  return blocks;
}

// Blocks that start under the previous kernel take the first free places, so some multiprocessors
// would get two while others get none. A grid of up to half of them escapes that.
int PlanBlocksPerMultiprocessor(int rows, int cluster_blocks, int multiprocessors) {
  const bool one_each = cluster_blocks < kMaxClusterBlocks &&
                        Spreads(rows, cluster_blocks, multiprocessors) &&
                        rows * cluster_blocks > multiprocessors / 2;
  return one_each ? 1 : kBlocksPerMultiprocessor;
}

}  // namespace sortilege::select
