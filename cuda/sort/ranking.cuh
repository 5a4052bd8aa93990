// Sorts one short row by comparing every pair of its keys, with the whole GPU.
//
// Each block reads the row, and finds where a few of its elements go. That takes about as long as
// one block does on the easiest data, and no longer on any other. It cannot be in place, since a
// block may write before another has read.
#pragma once

#include <algorithm>

#include "cuda/common/cluster.cuh"
#include "cuda/common/integers.h"
#include "cuda/sort/entry.cuh"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

template <typename Bits>
class Ranker {
  static constexpr int kOwnKeys = kMaxRankedKeys / kThreads;
  static constexpr int kLeastShare = 8;  // Of the elements, for a block.
  static constexpr int kMostShare = 64;
  static_assert(kMaxRankedKeys <= 1 << kPlaceBits);

 public:
  struct Storage {
    Entry<Bits> entries[kMostShare];
    uint32_t earlier[kWarps][kMostShare];  // In each warp's part of the row.
  };

  static int Blocks(int length, int multiprocessors) {
    const int share = DivideUp(length, multiprocessors);
    return DivideUp(length, std::clamp(share, int{kLeastShare}, int{kMostShare}));
  }

  // For the whole grid. Calls put(rank, element, place) for each element_at(place).
  template <typename Order, typename ElementAt, typename Put>
  __device__ __forceinline__ static void Run(int length, const Order& order, ElementAt element_at,
                                             Put put) {
    auto& storage = DynamicShared<Storage>();
    const int share = (length + gridDim.x - 1) / gridDim.x;
    const int first = blockIdx.x * share;
    const int count = min(share, length - first);

    // A thread has a part of the row to compare with, and may have one of the block's elements.
    const int place = min(first + int(threadIdx.x), length - 1);
    const Bits element = element_at(place);
    Entry<Bits> others[kOwnKeys];
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i) {
      const int other = i * kThreads + threadIdx.x;
      const uint32_t key = order.template KeyOf<Bits>(element_at(min(other, length - 1)));
      others[i] = other < length ? EntryOf<Bits>(key, other) : INFINITY;
    }
    if (threadIdx.x < kMostShare) {
      storage.entries[threadIdx.x] = EntryOf<Bits>(order.template KeyOf<Bits>(element), place);
    }
    __syncthreads();
    Compare(storage, others, count);
    __syncthreads();

    if (int(threadIdx.x) >= count) return;
    uint32_t rank = 0;
#pragma unroll
    for (const auto& earlier : storage.earlier) rank += earlier[threadIdx.x];
    put(rank, element, place);
  }

 private:
  __device__ __forceinline__ static void Compare(Storage& storage,
                                                 const Entry<Bits> (&others)[kOwnKeys], int count) {
    // A few at a time, since the compiler will not move a load ahead of the store before it.
    constexpr int kAtOnce = 4;
#pragma unroll 1
    for (int start = 0; start < count; start += kAtOnce) {
      uint32_t in_warp[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const Entry<Bits> entry = storage.entries[start + i];
        float earlier = 0;  // A count in floats takes the fewest instructions.
#pragma unroll
        for (const Entry<Bits> other : others) earlier += other < entry ? 1.0f : 0.0f;
        in_warp[i] = WarpSum(uint32_t(earlier));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (Lane() == 0) storage.earlier[Warp()][start + i] = in_warp[i];
      }
    }
  }
};

}  // namespace sortilege::sort
