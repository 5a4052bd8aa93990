// Groups a block's keys by bucket, in shared memory.
//
// Lanes that take places from one counter wait for each other. So where the keys are in few
// buckets, as sorted ones are, each bucket has several counters and the lanes spread over them.
#pragma once

#include <cstdint>

#include "cuda/common/bulk_store.cuh"
#include "cuda/common/reduce.cuh"
#include "cuda/sort/counters.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/plan.h"
#include "cuda/sort/ruler.cuh"

namespace sortilege::sort {

template <typename Shape, int kOwnCounters = Shape::kOwnCounters>
class Grouper {
 public:
  struct Storage {
    Counters<kOwnCounters> counters;
    WarpResults<kWarps> sums;
    RangeFinder range_finder;
  };

  __device__ explicit Grouper(Storage& storage) : storage_(storage) {}

  // For the whole block, with a barrier before and after. `bucket_of` is monotone. Calls
  // done(first) as each batch of the keys leaves its registers.
  template <typename BucketOf, typename Done = DoNothing>
  __device__ __forceinline__ void Group(const HeldKeys<Shape>& keys, BucketOf bucket_of,
                                        uint32_t* slots, Done done = {}) {
    auto& counters = storage_.counters;
    counters.Clear();
    const KeyRange range = storage_.range_finder.OverBlock(keys.OwnRange());
    first_bucket_ = Held(bucket_of(range.low));
    buckets_ = Held(bucket_of(range.high)) - first_bucket_ + 1;
    copies_ = Held(CopiesThatFit(counters.kCount / buckets_));

    // With a regular choice of copies, sorted keys would meet in one bank, here or when gathered.
    const uint32_t copy = PartOf(Scramble(Afresh(threadIdx.x)), copies_);
    const uint32_t origin = copy - first_bucket_ * copies_;
    // Finding a bucket takes longer than remembering it.
    KeyNotes<Shape::kOwnKeys> bins;
    bins.Clear();
    counters.Count(keys, [&](int i, uint32_t key) {
      const uint32_t bin = (bucket_of(key) * copies_ + origin) ^ (i % 4 & Afresh(copies_ - 1));
      bins.Set(i, bin);
      return bin;
    });
    __syncthreads();

    const auto own = counters.own();
    storage_.sums.Offer(own.Sum());
    __syncthreads();
    counters.Scan(own, storage_.sums.Before(own.Sum()));
    AwaitBulkStores();
    __syncthreads();

    keys.InTwoSteps([&](int i, uint32_t) { return counters.TakeSlot(bins[i]); },
                    [&](uint32_t slot, int, uint32_t key) { slots[slot] = key; }, done);
  }

  // The slot at which a bucket starts. Past the last, that is the number of keys.
  __device__ uint32_t StartOf(int bucket) const {
    const int earlier = min(bucket - first_bucket_, buckets_);
    return earlier > 0 ? storage_.counters[earlier * copies_ - 1] : 0;
  }

 private:
  Storage& storage_;
  int first_bucket_;
  int buckets_;
  uint32_t copies_;
};

}  // namespace sortilege::sort
