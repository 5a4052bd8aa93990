// The shape of a launch that gives each row a cluster. It steers speed only, and no result.
#pragma once

#include "cuda/select/shape.h"

namespace sortilege::select {

struct Clusters {
  int rows;
  int blocks;  // For each row, at most.
  int multiprocessors;
  bool needs_peers = false;  // Whether a row is too long for a block alone.
};

// Whether each row should go to a kSmallBlock. `k` is 0 if there is none, or it is not known.
bool SuitsSmallBlocks(int rows, int row_bytes, int element_bytes, int k, int multiprocessors);

// How many usual blocks share a row.
int PlanClusterBlocks(int rows, int row_bytes, bool writes_rows, int multiprocessors);

// How many blocks may share a multiprocessor.
int PlanBlocksPerMultiprocessor(int rows, int cluster_blocks, int multiprocessors);

}  // namespace sortilege::select
