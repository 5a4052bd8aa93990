// Sorts a block's keys in any order, in a time that follows how far they are from their places.
//
// Each thread sorts its own keys, and then sorted *runs* are merged in pairs. Once no run overlaps
// a neighbour by more than half, one more merge of the halves at each seam is enough.
#pragma once

#include <cstdint>
#include <cub/block/block_merge_sort.cuh>
#include <cuda/std/functional>

#include "cuda/sort/own_keys.cuh"

namespace sortilege::sort {

template <int kCount>
class Merger {
 public:
  // The first `threads` threads have keys. A merge reads one slot past theirs.
  __device__ Merger(OwnKeys<kCount>* slots, int threads) : slots_(slots), threads_(threads) {}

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
      if (has_keys && seam != 0 && seam < threads_) Merge(own, seam, side);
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

  // This thread's part in merging the keys of `side` threads on either side of a seam.
  __device__ __forceinline__ void Merge(OwnKeys<kCount>& own, int seam, int side) const {
    const int thread = threadIdx.x;
    const bool stays =
        thread < seam ? own.keys[kCount - 1] <= FirstOf(seam) : own.keys[0] >= LastBefore(seam);
    if (stays) return;
    const uint32_t* left = slots_[seam - side].keys;
    const int left_count = side * kCount;
    const int right_count = min(side, threads_ - seam) * kCount;
    const int earlier = (thread - seam + side) * kCount;
    const cuda::std::less<uint32_t> less;
    const int from_left =
        cub::MergePath(left, left + left_count, left_count, right_count, earlier, less);
    const int from_right = earlier - from_left;
    int unused_sources[kCount];
    cub::SerialMerge(left, from_left, left_count + from_right, left_count - from_left,
                     right_count - from_right, own.keys, unused_sources, less);
  }

  OwnKeys<kCount>* slots_;
  int threads_;
};

}  // namespace sortilege::sort
