// Brings into L2 what a wave of blocks will gather. That is one long stretch of each tile, which
// memory serves much faster than it would the short runs.
#pragma once

#include <cstdint>

#include "cuda/common/launch.cuh"
#include "cuda/common/load.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {

// The blocks share the tiles out, one to a pair of lanes. Each lane holds one end of the stretch,
// since there is no second register to spare.
template <typename Shape>
class WavePrefetch {
 public:
  __device__ WavePrefetch(const Job& job, uint32_t first_bucket) {
    const bool is_read = first_bucket < job.buckets && OwnTile() < job.tiles;
    const uint32_t bucket = min(first_bucket + Lane() % 2 * gridDim.x, job.buckets);
    own_end_ = LoadOr(is_read, RunStart(job, bucket, Columns<Shape>::Of(OwnTile())), 0);
  }

  // For a warp.
  __device__ void Start(const Job& job) const {
    const uint32_t end = __shfl_down_sync(kAllLanes, own_end_, 1, 2);
    if (own_end_ == end) return;
    const uint32_t* tile = job.parts.keys + OwnTile() * job.tile_keys;
    PrefetchIntoL2(tile + own_end_, tile + end);
  }

 private:
  __device__ static int OwnTile() {
    return (Lane() / 2 * kWarps + Warp()) * gridDim.x + blockIdx.x;
  }

  uint32_t own_end_;
};

}  // namespace sortilege::sort
