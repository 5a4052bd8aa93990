// The counters of a counting sort in shared memory: Clear, Count, Scan and TakeSlot, with a
// barrier after each. Atomics give equal bins their order, so it is not stable.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/common/reduce.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

// Each thread owns kOwn neighbouring counters.
template <int kOwn>
class Counters {
 public:
  static constexpr int kCount = kThreads * kOwn;

  struct alignas(kOwn % 4 == 0 ? 16 : 4) Own {
    uint32_t counts[kOwn];

    __device__ uint32_t Sum() const {
      uint32_t sum = 0;
#pragma unroll
      for (const uint32_t count : counts) sum += count;
      return sum;
    }
  };

  __device__ void Clear() {
    using Vector = std::conditional_t<kOwn % 4 == 0, uint4, uint32_t>;
#pragma unroll
    for (int i = 0; i < sizeof(owns_) / sizeof(Vector); i += kThreads) {
      reinterpret_cast<Vector*>(owns_)[i + threadIdx.x] = {};
    }
  }

  // bin_of(i, key) gives the counter of the thread's i-th key.
  template <typename Keys, typename BinOf>
  __device__ __forceinline__ void Count(const Keys& keys, BinOf bin_of) {
    keys.InTwoSteps(bin_of, [&](uint32_t bin, int, uint32_t) { atomicAdd(&(*this)[bin], 1); });
  }

  // To counters in global memory, which other blocks add to as well.
  __device__ void AddTo(uint32_t* totals) {
#pragma unroll
    for (int first = 0; first < kCount; first += kThreads) {
      const uint32_t bin = first + Afresh(threadIdx.x);
      if (const uint32_t count = (*this)[bin]; count != 0) atomicAdd(&totals[bin], count);
    }
  }

  // A thread's share of such counters.
  __device__ static Own& OwnOf(uint32_t* totals) {
    return reinterpret_cast<Own*>(totals)[Afresh(threadIdx.x)];
  }

  // Makes each counter the sum of those before it. That of the thread's first is `start`.
  __device__ __forceinline__ void Scan(const Own& counted, uint32_t start) {
    Own starts;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      starts.counts[i] = start;
      start += counted.counts[i];
    }
    own() = starts;
  }

  // The next slot of a bin. Once each key has taken one, each counter is the end of its bin.
  __device__ uint32_t TakeSlot(uint32_t bin) { return atomicAdd(&(*this)[bin], 1); }

  __device__ Own& own() { return owns_[threadIdx.x]; }
  __device__ uint32_t& operator[](uint32_t bin) { return reinterpret_cast<uint32_t*>(owns_)[bin]; }

 private:
  Own owns_[kThreads];
};

}  // namespace sortilege::sort
