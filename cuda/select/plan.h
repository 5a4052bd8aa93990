// The shape of a launch that gives each row a cluster. It steers speed only, and no result.
#pragma once

#include "cuda/select/shape.h"

namespace sortilege::select {

// The longest row that a block can take alone.
constexpr int kMaxLoneRowBytes = kMaxRememberedSteps * kThreads * kVectorBytes;

// How many blocks share a row.
int PlanClusterBlocks(int rows, int row_bytes, bool writes_rows, int multiprocessors);

// How many blocks may share a multiprocessor.
int PlanBlocksPerMultiprocessor(int rows, int cluster_blocks, int multiprocessors);

}  // namespace sortilege::select
