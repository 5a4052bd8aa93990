// Neighbouring elements in a block's registers, laid out so that their order is easy to keep.
//
// Each warp has one stretch of them. A thread's i-th is in the i-th run of 32 there, at its lane.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/common/warp.cuh"

namespace sortilege::sort::stable {

// A tile that is known to be whole needs no checks.
template <int kOwn, bool kIsWhole = false>
class Tile {
 public:
  __device__ explicit Tile(int count)
      : first_(Warp() * kOwn * kWarpLanes + Lane()), left_(count - first_) {}

  __device__ int PlaceOf(int i) const { return first_ + i * kWarpLanes; }
  __device__ bool Has(int i) const { return kIsWhole || i * kWarpLanes < left_; }

  template <typename Word, typename Own>
  __device__ __forceinline__ void Load(const Word* words, Own (&own)[kOwn]) const {
    words = Afresh(words + first_);
    if (kIsWhole || LanesWhere(!Has(kOwn - 1)) == 0) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) own[i] = __ldcs(words + i * kWarpLanes);
    } else {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) own[i] = Has(i) ? Own(__ldcs(words + i * kWarpLanes)) : Own{};
    }
  }

 private:
  int first_;
  int left_;
};

// How many of those lanes come before this one.
__device__ inline uint32_t CountEarlier(uint32_t lanes) {
  return __popc(lanes & cuda::ptx::get_sreg_lanemask_lt());
}

}  // namespace sortilege::sort::stable
