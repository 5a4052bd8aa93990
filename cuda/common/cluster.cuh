// A block's place in its cluster, and the barrier with which the cluster starts.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/common/warp.cuh"

namespace sortilege {

// In a grid of one dimension.
template <int kBlocks>
__device__ int ClusterRank() {
  // A lone block's 0 is hidden from ptxas, which would otherwise give up uniform registers.
  return kBlocks == 1 ? blockIdx.y : blockIdx.x % kBlocks;
}

// The block's dynamic shared memory. Left alone, ptxas rebuilds this address from a slow special
// register at each use; it cannot see through a shuffle, so it keeps the result.
template <typename Storage>
__device__ Storage& DynamicShared() {
  extern __shared__ uint4 memory[];
  const uint32_t address = FromLane(uint32_t(__cvta_generic_to_shared(memory)), 0);
  return *static_cast<Storage*>(__builtin_assume_aligned(__cvta_shared_to_generic(address), 16));
}

// Publishes this block's shared memory and its mbarriers. AwaitCluster has to follow.
__device__ inline void ArriveInCluster() {
  namespace ptx = cuda::ptx;
  ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
  ptx::fence_sync_restrict(ptx::sem_release, ptx::space_shared, ptx::scope_cluster);
  ptx::barrier_cluster_arrive(ptx::sem_relaxed);
}

// Returns once every block has arrived.
__device__ inline void AwaitCluster() { cuda::ptx::barrier_cluster_wait(); }

__device__ inline void JoinCluster() {
  ArriveInCluster();
  AwaitCluster();
}

}  // namespace sortilege
