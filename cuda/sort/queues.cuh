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

// For the whole block. Calls work(item), which has to have a barrier, for the items that the block
// gets. `ticket` is in shared memory.
template <typename Work>
__device__ __forceinline__ void Share(Queue& queue, uint32_t items, uint32_t& ticket, Work work) {
  if (items == 0) return;
  for (uint32_t done = 0;; ++done) {
    if (threadIdx.x == 0) ticket = atomicAdd(&queue.taken, 1);
    __syncthreads();
    const uint32_t item = Held(ticket);
    if (item >= items) {
      if (threadIdx.x == 0 && done != 0) {
        Atomic(queue.done).fetch_add(done, cuda::memory_order_release);
      }
      __syncthreads();
      return;
    }
    work(item);
  }
}

// For the whole block. Returns once a count of things done has reached `items`.
__device__ inline void Await(uint32_t& done, uint32_t items) {
  if (threadIdx.x == 0) {
    while (Atomic(done).load(cuda::memory_order_acquire) != items) {
    }
  }
  __syncthreads();
}

}  // namespace sortilege::sort
