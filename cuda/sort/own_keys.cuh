// Keys at neighbouring places, in one thread's registers.
#pragma once

#include <cstdint>

namespace sortilege::sort {

template <typename Key>
__device__ void PutInOrder(Key& first, Key& second) {
  const Key least = min(first, second);
  second = max(first, second);
  first = least;
}

// For doubles whose bits are below 2^52, and so add up as integers do. They have no instruction for
// min or max, and to compare and choose would take four on a busier pipe.
__device__ inline void PutInOrder(double& first, double& second) {
  const double difference = first - second;
  const double twice_excess = difference + fabs(difference);
  first = fma(twice_excess, -0.5, first);
  second = fma(twice_excess, 0.5, second);
}

template <int kCount, typename Key = uint32_t>
struct alignas(16) OwnKeys {
  static constexpr int kMostBits = 6;
  static_assert(kCount <= 1 << kMostBits);

  Key keys[kCount];

  __device__ void Order(int first, int second) { PutInOrder(keys[first], keys[second]); }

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

  // For keys that fall and then rise, or any rotation of such a power of two, by a bitonic merge.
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
