// Sorts a block's keys where each is close to its place, by odd-even transposition.
//
// Each thread has some neighbouring keys in registers. A round orders the even pairs and then the
// odd ones, and so moves a key by up to two places. Warps whose keys are in order sit rounds out.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/sort/own_keys.cuh"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

// Lies in shared memory.
template <int kOwnKeys>
class Repairer {
 public:
  // For the whole block. Gives up once a merge sort is the better bet, and returns whether the keys
  // are sorted. `has_work` is the same throughout a warp.
  __device__ __forceinline__ bool Run(OwnKeys<kOwnKeys>& own, bool has_work) {
    constexpr int kRounds = 6;
    // A round takes as long as this many warps' work, however few have any.
    constexpr int kLeastCharge = std::min(360 / kOwnKeys, kWarps);
    constexpr int kLast = kOwnKeys - 1;
    auto& keys = own.keys;
#pragma unroll 1
    for (int budget = kRounds * kWarps; budget > 0;) {
      bool is_disordered = false;
      if (has_work) {
#pragma unroll
        for (int i = 0; i < kLast; i += 2) own.Order(i, i + 1);
#pragma unroll
        for (int i = 1; i < kLast; i += 2) own.Order(i, i + 1);
#pragma unroll
        for (int i = 2; i < kLast - 1; i += 2) is_disordered |= keys[i] > keys[i + 1];
      }
      OrderAcrossThreads(keys[0], keys[kLast]);
      is_disordered |= keys[0] > keys[1] || keys[kLast - 1] > keys[kLast];
      has_work = __any_sync(kAllLanes, is_disordered);
      const int working_warps = uint32_t(__syncthreads_count(has_work)) / kWarpLanes;
      if (working_warps == 0) return true;
      budget -= max(working_warps, kLeastCharge);
    }
    return false;
  }

 private:
  __device__ __forceinline__ void OrderAcrossThreads(uint32_t& first, uint32_t& last) {
    const bool starts_warp = Lane() == 0;
    const bool ends_warp = Lane() == kWarpLanes - 1;
    if (starts_warp) firsts_[Warp()] = first;
    if (ends_warp) lasts_[Warp()] = last;
    uint32_t previous = __shfl_up_sync(kAllLanes, last, 1);
    uint32_t next = __shfl_down_sync(kAllLanes, first, 1);
    __syncthreads();
    if (starts_warp) previous = Warp() > 0 ? lasts_[Warp() - 1] : 0;
    if (ends_warp) next = Warp() < kWarps - 1 ? firsts_[Warp() + 1] : UINT32_MAX;
    first = max(first, previous);
    last = min(last, next);
  }

  uint32_t firsts_[kWarps];
  uint32_t lasts_[kWarps];
};

}  // namespace sortilege::sort
