// Requests to L2 for what a block will read soon.
#pragma once

#include <cstdint>

#include "cuda/common/launch.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/tiles.cuh"

namespace sortilege::linear {

// The tiles that have the same rows of a factor share out the bursts of its HeadStart.
__device__ __forceinline__ void PrefetchFactor(const Job& job, const Tile& tile, bool is_left) {
  const Plan& plan = job.plan;
  const uint32_t threads = plan.warpgroups * kWarpgroupThreads;
  const Side& side = is_left ? plan.left : plan.right;
  const Side& other = is_left ? plan.right : plan.left;
  const bool is_weight = is_left == plan.weight_is_left;
  const Factor& factor = is_weight ? job.weight : job.x;
  const HeadStart& head_start = side.head_start;
  const uint32_t first_row = (is_left ? tile.left : tile.right).start;
#pragma unroll 1
  for (uint32_t burst = (is_left ? tile.right : tile.left).number; burst < head_start.bursts;
       burst += other.spans * other.blocks) {
    const uint32_t slice =
        min(burst * head_start.stride + threadIdx.x % kBurstSlices, plan.slices - 1);
    const char* column = static_cast<const char*>(factor.data) + size_t{slice} * kSliceRowBytes;
#pragma unroll 1
    for (uint32_t done = 0; done < side.rows; done += threads / kBurstSlices) {
      uint32_t row = first_row + min(done + threadIdx.x / kBurstSlices, side.rows - 1);
      // A gated tile has half of its rows in each half of the weight.
      if (is_weight && job.gate != Gate::kNone) row = row / 2 + row % 2 * (side.extent / 2);
      PrefetchIntoL2(column + row * factor.row_stride * kElementBytes);
    }
  }
}

// For the warpgroups, while the kernel before this one ends and memory would be idle.
__device__ __forceinline__ void PrefetchFactors(const Job& job, const Tile& tile) {
  PrefetchFactor(job, tile, true);
  PrefetchFactor(job, tile, false);
}

// For the warpgroups, when they start on a tile.
__device__ __forceinline__ void PrefetchAddend(const Plan& plan, const SidedTable& table,
                                               const Tile& tile) {
  constexpr int kLineBytes = 128;
  const int64_t token_stride = plan.weight_is_left ? table.right_stride : table.left_stride;
  const int64_t feature_stride = plan.weight_is_left ? table.left_stride : table.right_stride;
  if (!table.data || feature_stride > sizeof(float)) return;
  const int last_byte = (plan.weight_side().rows - 1) * feature_stride;
  const int tokens = token_stride == 0 ? 1 : plan.token_side().rows;
#pragma unroll 1
  for (int done = 0; done < tokens; done += plan.warpgroups * kWarpgroupThreads) {
    const int token = min(done + int(threadIdx.x), tokens - 1);
    const char* row = table.At(tile.left.start, tile.right.start) + token * token_stride;
#pragma unroll 1
    for (int byte = 0; byte < last_byte + kLineBytes; byte += kLineBytes) {
      PrefetchIntoL2(row + min(byte, last_byte));
    }
  }
}

}  // namespace sortilege::linear
