// How a product is cut into tiles, and how a block lays out its shared memory for them.
#pragma once

#include "cuda/common/integers.h"
#include "cuda/linear/shape.h"

namespace sortilege::linear {

struct Problem {
  int tokens;
  int features;
  int depth;
  bool is_gated;
  int addends = 0;  // How many of a bias and a residual there are.
};

struct Device {
  // How many clusters of each size run at once, at one block to a multiprocessor. May be 0.
  int clusters[kMaxClusterBlocks + 1];
};

// What there is to choose. No choice changes a result.
struct Tiling {
  bool weight_is_left;
  int left_rows;  // Of a tile.
  int right_rows;
  int left_blocks;  // A cluster has a block for each pair of so many left and right tiles.
  int right_blocks;
};

// What is prefetched from each row of a factor, before the kernel may load.
struct HeadStart {
  int bursts;
  int stride;  // From one burst to the next, in slices.
};

// One factor's part in a plan.
struct Side {
  int extent;  // All its rows.
  int rows;    // Of a tile.
  int blocks;  // The tiles that a cluster takes at once, which make a *span*.
  int spans;
  int offset;  // In a stage.
  HeadStart head_start;
  bool is_read_once;  // So that L2 should rather keep other things.
};

struct Plan {
  Side left;
  Side right;
  bool weight_is_left;
  int width;
  int warpgroups;
  int clusters;
  int panel_spans;  // Of the left factor, which are taken through all of the right one together.

  int slices;
  int stage_slices;
  int stages;
  int stage_bytes;

  // A warpgroup's results pass through a *tray* in shared memory, with a row for each token.
  int trays;  // One for each warpgroup, or one that they take in turn.
  int tray_row_bytes;
  int tray_bytes;
  int trays_offset;
  int shared_bytes;

  constexpr int cluster_blocks() const { return left.blocks * right.blocks; }
  constexpr int span_pairs() const { return left.spans * right.spans; }
  constexpr int rounds() const { return DivideUp(span_pairs(), clusters); }
  constexpr bool shares_tray() const { return trays < warpgroups; }
  constexpr bool left_is_larger() const { return left.extent > right.extent; }
  constexpr const Side& weight_side() const { return weight_is_left ? left : right; }
  constexpr const Side& token_side() const { return weight_is_left ? right : left; }
};

// A tile has a multiple of this many of the weight's rows, so that its results are whole vectors.
constexpr int FeatureUnit(bool is_gated) {
  return is_gated ? 2 * kGateRun : kAlignmentBytes / kElementBytes;
}

bool IsAllowed(const Tiling& tiling, const Problem& problem, const Device& device);

// For a tiling that is allowed.
Plan LayOut(const Tiling& tiling, const Problem& problem, const Device& device);

}  // namespace sortilege::linear
