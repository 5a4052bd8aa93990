// Sorts a block's keys in any order, in a time that follows how far they are from their places.
//
// Each thread sorts its own keys, and then sorted *runs* are merged in pairs. Once no run overlaps
// a neighbour by more than half, one more merge of the halves at each seam is enough.
#pragma once

#include <cstdint>
#include <cub/block/block_merge_sort.cuh>
#include <cuda/std/functional>

#include "cuda/common/warp.cuh"
#include "cuda/sort/own_keys.cuh"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

template <int kCount>
class Merger {
 public:
  struct Storage {
    int from_left[kWarps];  // Of each first lane.
  };

  // The first `threads` threads have keys.
  __device__ Merger(Storage& storage, OwnKeys<kCount>* slots, int threads)
      : storage_(storage), slots_(slots), threads_(threads) {}

  // For the whole block, with a barrier before. The slots are free afterwards.
  __device__ __forceinline__ void Run(OwnKeys<kCount>& own) const {
    const int thread = threadIdx.x;
    const bool has_keys = thread < threads_;
    if (has_keys) own.Sort();
#pragma unroll 1
    for (int run = 1;; run *= 2) {  // Its length, in threads.
      if (has_keys) slots_[thread] = own;
      __syncthreads();
      const bool is_at_seam = has_keys && thread != 0 && (thread & (run - 1)) == 0;
      const bool is_last = !__syncthreads_or(is_at_seam && OverlapsFar(thread, run / 2));
      const int side = is_last ? run / 2 : run;
      const int seam = is_last ? (thread + side) & -run : (thread & -2 * run) + run;
      const bool merges = has_keys && seam != 0 && seam < threads_;
      const bool moves = merges && !Stays(own, seam);
      const int left_start = merges ? CountFromLeft(seam, side, moves) : 0;
      const int next_start = FromNextThread(left_start);
      const int left_end = thread + 1 < min(seam + side, threads_) ? next_start : side * kCount;
      if (moves) Merge(own, seam, side, left_start, left_end);
      __syncthreads();
      if (is_last) return;
    }
  }

 private:
  __device__ uint32_t FirstOf(int thread) const { return slots_[thread].keys[0]; }
  __device__ uint32_t LastBefore(int thread) const { return slots_[thread - 1].keys[kCount - 1]; }

  // Whether a key from one side of the seam belongs beyond the middle key of the other side's run.
  // Both seams of a run compare with the same key, so what they merge cannot overlap.
  __device__ bool OverlapsFar(int seam, int reach) const {
    return FirstOf(seam - reach) > FirstOf(seam) ||
           (seam + reach < threads_ && LastBefore(seam) > FirstOf(seam + reach));
  }

  __device__ bool Stays(const OwnKeys<kCount>& own, int seam) const {
    return int(threadIdx.x) < seam ? own.keys[kCount - 1] <= FirstOf(seam)
                                   : own.keys[0] >= LastBefore(seam);
  }

  // A merge takes the keys of `side` threads on either side of a seam. This many of those from the
  // left go to earlier threads.
  __device__ __forceinline__ int CountFromLeft(int seam, int side, bool moves) const {
    const uint32_t* left = slots_[seam - side].keys;
    const int left_count = side * kCount;
    const int earlier = (threadIdx.x - seam + side) * kCount;
    if (!moves) return min(earlier, left_count);
    return cub::MergePath(left, left + left_count, left_count, min(side, threads_ - seam) * kCount,
                          earlier, cuda::std::less<uint32_t>());
  }

  __device__ int FromNextThread(int from_left) const {
    if (Lane() == 0) storage_.from_left[Warp()] = from_left;
    const int next = __shfl_down_sync(kAllLanes, from_left, 1);
    __syncthreads();
    return Lane() == kWarpLanes - 1 ? storage_.from_left[(Warp() + 1) % kWarps] : next;
  }

  // The thread reads its keys from the left backwards, and those from the right forwards. No read
  // then waits for a comparison.
  __device__ __forceinline__ void Merge(OwnKeys<kCount>& own, int seam, int side, int left_start,
                                        int left_end) const {
    const uint32_t* falling = slots_[seam - side].keys + left_end - 1;
    const uint32_t* rising = slots_[0].keys + (int(threadIdx.x) + side) * kCount - left_end;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      own.keys[i] = (i < left_end - left_start ? falling - 2 * i : rising)[i];
    }
    own.SortValley();
  }

  Storage& storage_;
  OwnKeys<kCount>* slots_;
  int threads_;
};

}  // namespace sortilege::sort
