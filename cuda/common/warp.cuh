// Reductions and scans over a whole warp. Every lane has to call them, and gets the result.
#pragma once

#include <cstdint>
#include <cub/warp/warp_scan.cuh>

namespace sortilege {

constexpr int kWarpLanes = 32;
constexpr uint32_t kAllLanes = 0xffffffff;

// The same value, at no cost. The compiler then derives what it needs from it here. Otherwise it
// does so once for a whole kernel, and runs out of registers to keep the results in.
__device__ inline uint32_t Afresh(uint32_t value) {
  asm volatile("" : "+r"(value));
  return value;
}

__device__ inline int64_t AfreshWide(int64_t value) {
  asm volatile("" : "+l"(value));
  return value;
}

template <typename Value>
__device__ const Value* Afresh(const Value* global) {
  asm volatile("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
  return global;
}

__device__ inline int Lane() { return Afresh(threadIdx.x) % kWarpLanes; }
__device__ inline int Warp() { return threadIdx.x / kWarpLanes; }

__device__ inline uint32_t WarpMax(uint32_t value) { return __reduce_max_sync(kAllLanes, value); }
__device__ inline uint32_t WarpMin(uint32_t value) { return __reduce_min_sync(kAllLanes, value); }
__device__ inline uint32_t WarpSum(uint32_t value) { return __reduce_add_sync(kAllLanes, value); }

__device__ inline uint64_t WarpMax(uint64_t value) {
  const uint32_t high = WarpMax(uint32_t(value >> 32));
  return uint64_t{high} << 32 | WarpMax(value >> 32 == high ? uint32_t(value) : 0);
}

// In three parts, each short enough that its sum fits a word.
__device__ inline uint64_t WarpSum(uint64_t value) {
  const uint64_t low = WarpSum(uint32_t(value) & 0xffff);
  const uint64_t middle = WarpSum(uint32_t(value >> 16) & 0xffffff);
  const uint64_t high = WarpSum(uint32_t(value >> 40));
  return low + (middle << 16) + (high << 40);
}

// In a fixed order.
__device__ inline float WarpSum(float value) {
#pragma unroll
  for (int distance = 1; distance < kWarpLanes; distance *= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// The sum over the lanes before this one.
template <typename Amount>
__device__ Amount SumBefore(Amount amount) {
  typename cub::WarpScan<Amount>::TempStorage unused;  // A whole warp scans by shuffles.
  Amount before;
  cub::WarpScan<Amount>(unused).ExclusiveSum(amount, before);
  return before;
}

// Bit i is set where lane i's predicate holds.
__device__ inline uint32_t LanesWhere(bool predicate) {
  return __ballot_sync(kAllLanes, predicate);
}

__device__ inline int FirstLaneWithMax(uint32_t value) {
  return __ffs(LanesWhere(value == WarpMax(value))) - 1;
}

template <typename Value>
__device__ Value FromLane(Value value, int lane) {
  return __shfl_sync(kAllLanes, value, lane);
}

// Shows the compiler that a value is the same in all lanes. One branch that it takes for divergent
// makes it guard every later warp operation, and give up uniform registers.
template <typename Value>
__device__ Value Uniform(Value value) {
  return FromLane(value, 0);
}

// The same, and the value is then held in a uniform register. Otherwise ptxas may work it out anew
// at each use.
__device__ inline uint32_t Held(uint32_t value) { return WarpMax(value); }

__device__ inline int UniformWarp() { return Held(Warp()); }
__device__ inline bool IsFirstWarp() { return __all_sync(kAllLanes, Warp() == 0); }

// Calls visit(bit) for each bit that a lane has set. The lanes loop together: if they did not, and
// `visit` had an atomic, the compiler would let them drift apart.
template <typename Visit>
__device__ void ForEachBit(uint32_t bits, Visit visit) {
  while (LanesWhere(bits != 0) != 0) {
    if (bits != 0) {
      const int bit = 31 - __clz(bits);
      bits ^= 1u << bit;
      visit(bit);
    }
  }
}

}  // namespace sortilege
