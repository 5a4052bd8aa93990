// Keys at neighbouring places, in one thread's registers.
#pragma once

#include <cstdint>

namespace sortilege::sort {

template <int kCount>
struct alignas(16) OwnKeys {
  static constexpr int kMostBits = 6;
  static_assert(kCount <= 1 << kMostBits);

  uint32_t keys[kCount];

  __device__ void Order(int first, int second) {
    const uint32_t least = min(keys[first], keys[second]);
    keys[second] = max(keys[first], keys[second]);
    keys[first] = least;
  }

  // By Batcher's odd-even merges.
  __device__ __forceinline__ void Sort() {
#pragma unroll
    for (int run_bits = 0; run_bits < kMostBits; ++run_bits) {
#pragma unroll
      for (int halvings = 0; halvings < kMostBits; ++halvings) {
        const int gap = 1 << run_bits >> halvings;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          const bool is_in_merge = i + gap < kCount && (i ^ (i + gap)) < 2 << run_bits;
          if (gap != 0 && is_in_merge && ((i & gap) != 0) == (halvings != 0)) Order(i, i + gap);
        }
      }
    }
  }

  // For keys that fall and then rise, by a bitonic merge.
  __device__ __forceinline__ void SortValley() {
#pragma unroll
    for (int gap_bits = kMostBits - 1; gap_bits >= 0; --gap_bits) {
      const int gap = 1 << gap_bits;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if ((i & gap) == 0 && i + gap < kCount) Order(i, i + gap);
      }
    }
  }
};

}  // namespace sortilege::sort
