// Reductions and scans over a whole warp. Every lane has to call them, and gets the result.
#pragma once

#include <cstdint>

namespace sortilege {

constexpr int kWarpLanes = 32;
constexpr uint32_t kAllLanes = 0xffffffff;

__device__ inline int Lane() { return threadIdx.x % kWarpLanes; }
__device__ inline int Warp() { return threadIdx.x / kWarpLanes; }

__device__ inline uint32_t WarpMax(uint32_t value) { return __reduce_max_sync(kAllLanes, value); }
__device__ inline uint32_t WarpMin(uint32_t value) { return __reduce_min_sync(kAllLanes, value); }
__device__ inline uint32_t WarpSum(uint32_t value) { return __reduce_add_sync(kAllLanes, value); }

// Bit i is set where lane i's predicate holds.
__device__ inline uint32_t LanesWhere(bool predicate) {
  return __ballot_sync(kAllLanes, predicate);
}

template <typename Value>
__device__ Value FromLane(Value value, int lane) {
  return __shfl_sync(kAllLanes, value, lane);
}

// The same over a block of kWarps warps, with a __syncthreads between calls.
template <int kWarps>
__device__ uint32_t BlockSum(uint32_t value, uint32_t (&warp_sums)[kWarps]) {
  value = WarpSum(value);
  if (Lane() == 0) warp_sums[Warp()] = value;
  __syncthreads();
  return WarpSum(Lane() < kWarps ? warp_sums[Lane()] : 0);
}

}  // namespace sortilege
