// The ring of stages in shared memory, through which the loaders feed the warpgroups.
//
// A stage is *full* once its copies have landed, and *empty* once every warp of the cluster has
// multiplied it: a copy may land in several blocks at once.
#pragma once

#include <cutlass/arch/barrier.h>

#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/linear/plan.h"

namespace sortilege::linear {

struct RingBarriers {
  cutlass::arch::ClusterTransactionBarrier full[kMaxStages];
  cutlass::arch::ClusterBarrier empty[kMaxStages];

  // For one thread, before ArriveInCluster.
  __device__ void Open(const Plan& plan) {
    const int readers = plan.cluster_blocks() * plan.warpgroups * kWarpgroupThreads / kWarpLanes;
#pragma unroll
    for (int stage = 0; stage < kMaxStages; ++stage) {
      full[stage].init(kLoaders);
      empty[stage].init(readers);
    }
  }
};
static_assert(sizeof(RingBarriers) <= kFirstStageOffset);

// For a warp. As in DynamicShared, but the address ends up in a uniform register.
__device__ inline char* SharedMemory() {
  extern __shared__ __align__(kSwizzleBytes) char swizzled_memory[];
  const uint32_t address = Held(__cvta_generic_to_shared(swizzled_memory));
  return static_cast<char*>(__cvta_shared_to_generic(address));
}

// Where in the ring a warp is.
class RingPlace {
 public:
  __device__ RingPlace(const Plan& plan, char* shared) : plan_(plan), shared_(shared) {}

  __device__ int stage() const { return stage_; }
  __device__ uint32_t parity() const { return parity_; }  // Of the laps that it has made.
  __device__ char* memory(int stage) const {
    return shared_ + kFirstStageOffset + stage * plan_.stage_bytes;
  }
  __device__ cutlass::arch::ClusterTransactionBarrier& full() const {
    return barriers().full[stage_];
  }
  __device__ cutlass::arch::ClusterBarrier& empty(int stage) const {
    return barriers().empty[stage];
  }

  __device__ void Advance() {
    if (++stage_ < plan_.stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

 private:
  __device__ RingBarriers& barriers() const { return *reinterpret_cast<RingBarriers*>(shared_); }

  const Plan& plan_;
  char* const shared_;
  int stage_ = 0;
  uint32_t parity_ = 0;
};

}  // namespace sortilege::linear
