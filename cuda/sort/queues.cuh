// Sharing work among the blocks of one launch.
//
// A block waits only for work that a running block has taken. So any number of them may take part,
// and they need not all run at once, as they would for a barrier across the grid.
#pragma once

#include <cstdint>
#include <cuda/atomic>

#include "cuda/common/warp.cuh"
#include "cuda/sort/scratch.h"

namespace sortilege::sort {

using Atomic = cuda::atomic_ref<uint32_t, cuda::thread_scope_device>;

// Takes this block's share of a list of work.
//
// To take an item is two trips to memory. So while plenty are left, a block takes its next as it
// waits for the keys of the last. Near the end, that would keep work from blocks that have none.
template <typename Item, bool kMayLookAhead>
class Taker {
 public:
  struct Storage {
    Item items[2];
    uint32_t numbers[2];
  };

  __device__ Taker(Queue& queue, const Item* list, uint32_t length, Storage& storage)
      : queue_(queue), list_(list), length_(length), storage_(storage) {}

  // For the whole block. work(item) has to have a barrier, and to call LookAhead once.
  template <typename Work>
  __device__ __forceinline__ void Run(Work work) {
    if (length_ == 0) return;
    while (true) {
      if (!looks_ahead_ && threadIdx.x == 0) Fetch(atomicAdd(&queue_.taken, 1), turn_);
      __syncthreads();
      const uint32_t number = Held(storage_.numbers[turn_ % 2]);
      if (number >= length_) break;
      looks_ahead_ = kMayLookAhead && number + 2 * gridDim.x < length_;
      next_number_ = looks_ahead_ && threadIdx.x == 0 ? atomicAdd(&queue_.taken, 1) : 0;
      work(storage_.items[turn_ % 2]);
      ++turn_;
    }
    if (threadIdx.x == 0 && turn_ != 0) {
      Atomic(queue_.done).fetch_add(turn_, cuda::memory_order_release);
    }
    __syncthreads();
  }

  // One thread may call prepare(item) with the next.
  template <typename Prepare>
  __device__ __forceinline__ void LookAhead(Prepare prepare) {
    if (looks_ahead_ && threadIdx.x == 0) prepare(Fetch(next_number_, turn_ + 1));
  }

 private:
  // A number past the end gets the last item, which goes unused.
  __device__ Item Fetch(uint32_t number, uint32_t turn) const {
    const Item item = list_[min(number, length_ - 1)];
    storage_.items[turn % 2] = item;
    storage_.numbers[turn % 2] = number;
    return item;
  }

  Queue& queue_;
  const Item* const list_;
  const uint32_t length_;
  Storage& storage_;
  uint32_t turn_ = 0;
  bool looks_ahead_ = false;
  uint32_t next_number_;
};

// For the whole block. Returns once a count of things done has reached `items`.
__device__ inline void Await(uint32_t& done, uint32_t items) {
  if (threadIdx.x == 0) {
    while (Atomic(done).load(cuda::memory_order_acquire) != items) {
    }
  }
  __syncthreads();
}

}  // namespace sortilege::sort
