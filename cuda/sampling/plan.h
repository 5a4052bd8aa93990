// The sampler's launch shape. It steers speed only: every shape draws the same tokens.
#pragma once

#include "cuda/select/shape.h"

namespace sortilege::sampling {

// The longest row that a block can take alone.
constexpr int kMaxLoneRowBytes =
    select::kMaxRememberedSteps * select::kThreads * select::kVectorBytes;

// How many blocks share a row.
int PlanClusterBlocks(int rows, int row_bytes, bool writes_rows, int multiprocessors);

// How many blocks may share a multiprocessor.
int PlanBlocksPerMultiprocessor(int rows, int cluster_blocks, int multiprocessors);

}  // namespace sortilege::sampling
