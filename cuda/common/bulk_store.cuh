// Stores from shared to global memory that go on while the block does other work.
#pragma once

#include <cstdint>
#include <cuda/ptx>

namespace sortilege {

// For each thread that wrote what will be stored, before the barrier that precedes the store.
__device__ inline void ReleaseToBulkStore() {
  cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
}

// For one thread. Both addresses and the size are multiples of 16. What it writes is the first to
// leave L2, which cuda::ptx has no way to ask for.
__device__ inline void StartBulkStore(void* global, const void* shared, uint32_t bytes) {
  asm volatile(
      "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
      "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, policy; }" ::"l"(
          global),
      "r"(uint32_t(__cvta_generic_to_shared(shared))), "r"(bytes)
      : "memory");
  cuda::ptx::cp_async_bulk_commit_group();
}

// Returns once this thread's stores have read their shared memory. A block may not exit sooner.
__device__ inline void AwaitBulkStores() {
  cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<0>());
}

}  // namespace sortilege
