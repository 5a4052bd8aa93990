// The tiles of the output that fall to a block, in their order.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/linear/plan.h"

namespace sortilege::linear {

// A tile's rows of one factor. The last tile moves back until it lies inside the factor, since a
// copy that overhangs is slow. It then leaves its first rows to the tile before it.
struct TileRows {
  uint32_t number;
  int start;
  int first_own;  // Counted from the start. A tile that only fills up its cluster has no own rows.

  __device__ TileRows(const Side& side, uint32_t number) : number(number) {
    start = min(number * side.rows, side.extent - side.rows);
    first_own = min(number * side.rows - start, side.rows);
  }
};

struct Tile {
  TileRows left;
  TileRows right;
};

// The clusters take pairs of spans in turn, panel by panel.
class TileWalk {
 public:
  __device__ explicit TileWalk(const Plan& plan)
      : plan_(plan), pair_(cuda::ptx::get_sreg_clusterid_x()) {}

  // A block's place in its cluster.
  __device__ static uint32_t LeftPlace() { return cuda::ptx::get_sreg_cluster_ctaid_x(); }
  __device__ static uint32_t RightPlace() { return cuda::ptx::get_sreg_cluster_ctaid_y(); }

  __device__ bool HasTile() const { return pair_ < plan_.span_pairs(); }
  __device__ bool IsAtLast() const { return pair_ + plan_.clusters >= plan_.span_pairs(); }
  __device__ void Advance() { pair_ += plan_.clusters; }

  __device__ Tile tile() const {
    const uint32_t panel_pairs = plan_.panel_spans * plan_.right.spans;
    const uint32_t first_left = pair_ / panel_pairs * plan_.panel_spans;
    const uint32_t lefts = min(plan_.panel_spans, plan_.left.spans - first_left);
    const uint32_t left = first_left + pair_ % panel_pairs % lefts;
    const uint32_t right = pair_ % panel_pairs / lefts;
    return {{plan_.left, left * plan_.left.blocks + LeftPlace()},
            {plan_.right, right * plan_.right.blocks + RightPlace()}};
  }

 private:
  const Plan& plan_;
  uint32_t pair_;
};

}  // namespace sortilege::linear
