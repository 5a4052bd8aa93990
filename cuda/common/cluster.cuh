// Messages between the blocks of a cluster.
//
// A message is an asynchronous store into a peer's shared memory that also counts its bytes on the
// peer's mbarrier. That takes one trip, where a cluster barrier takes a memory fence and empties
// the L1 cache. The cluster needs two blocks or more.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/common/warp.cuh"

namespace sortilege {

template <int kBlocks>
__device__ int ClusterRank() {
  return blockIdx.x % kBlocks;
}

// The same shared variable in the block of the given rank.
template <typename Value>
__device__ Value* InPeer(Value* local, int rank) {
  return static_cast<Value*>(__cluster_map_shared_rank(local, rank));
}

// The block's dynamic shared memory. Left alone, ptxas rebuilds this address from a slow special
// register at each use; it cannot see through a shuffle, so it keeps the result.
template <typename Storage>
__device__ Storage& DynamicShared() {
  extern __shared__ uint4 memory[];
  const uint32_t address = FromLane(uint32_t(__cvta_generic_to_shared(memory)), 0);
  return *static_cast<Storage*>(__builtin_assume_aligned(__cvta_shared_to_generic(address), 16));
}

// Orders all memory accesses of the cluster's threads.
__device__ inline void SyncCluster() {
  cuda::ptx::barrier_cluster_arrive();
  cuda::ptx::barrier_cluster_wait();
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

// Rounds of messages. In each, every block Sends a receiver what it likes and Declares how much
// that is, and all the receiver's threads Wait. A block that goes on to receive again needs a
// __syncthreads before it next declares, so that none of its threads falls two rounds behind.
template <int kBlocks>
class Exchange {
 public:
  // Two of everything, since a peer may be one round ahead.
  struct Storage {
    uint4 messages[2][kBlocks];
    uint64_t addends[2][kBlocks][kWarpLanes];
    uint64_t barriers[2];

    // For one thread, before JoinCluster.
    __device__ void Open() {
      for (uint64_t& barrier : barriers) cuda::ptx::mbarrier_init(&barrier, kBlocks);
    }
  };

  __device__ explicit Exchange(Storage& storage) : storage_(storage) {}

  // Stores `value` at `slot` in the block of the given rank.
  template <typename Word>
  __device__ void Send(int rank, Word* slot, Word value) {
    cuda::ptx::st_async(Map(slot, rank), value, Map(Barrier(), rank));
  }
  __device__ void Send(int rank, uint4* slot, uint4 value) {
    const uint32_t words[] = {value.x, value.y, value.z, value.w};
    cuda::ptx::st_async(Map(&slot->x, rank), words, Map(Barrier(), rank));
  }

  // For one thread: how much this whole block sends to that one in this round.
  __device__ void Declare(int rank, uint32_t bytes) {
    namespace ptx = cuda::ptx;
    ptx::mbarrier_arrive_expect_tx(ptx::sem_relaxed, ptx::scope_cluster, ptx::space_cluster,
                                   Map(Barrier(), rank), bytes);
  }

  // For the whole block, in place of Declare, where each block knows how much it will be sent.
  __device__ void Expect(uint32_t bytes) {
    if (threadIdx.x < kBlocks) {
      Declare(threadIdx.x, threadIdx.x == ClusterRank<kBlocks>() ? bytes : 0);
    }
  }

  // Which of two buffers this round may use.
  __device__ int parity() const { return round_ % 2; }

  // Ends the round, once every block has declared and all that it declared has come.
  __device__ void Wait() {
    namespace ptx = cuda::ptx;
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_relaxed, ptx::scope_cluster, Barrier(),
                                          round_ / 2 % 2)) {
    }
    ptx::fence_sync_restrict(ptx::sem_acquire, ptx::space_cluster, ptx::scope_cluster);
    ++round_;
  }

  // Sends the first warp's `message` to every block.
  __device__ void Announce(uint4 message) {
    if (threadIdx.x < kBlocks) {
      Send(threadIdx.x, &Messages()[ClusterRank<kBlocks>()], message);
      Declare(threadIdx.x, sizeof(message));
    }
  }

  // Ends a round of announcements. Lane i gets that of block i % kBlocks.
  __device__ uint4 Listen() {
    const uint4* messages = Messages();
    Wait();
    return messages[threadIdx.x % kBlocks];
  }

  // A round for the first warp alone, which the others have to Skip. Each lane gets the sum of its
  // values in all the blocks.
  template <typename Integer>
  __device__ Integer SumByLane(Integer value) {
    auto* addends = reinterpret_cast<Integer*>(storage_.addends[round_ % 2]) + Lane();
#pragma unroll 2
    for (int rank = 0; rank < kBlocks; ++rank) {
      Send(rank, &addends[ClusterRank<kBlocks>() * kWarpLanes], value);
    }
    if (Lane() < kBlocks) Declare(Lane(), kWarpLanes * sizeof(Integer));
    Wait();
    Integer sum = 0;
#pragma unroll 8
    for (int rank = 0; rank < kBlocks; ++rank) sum += addends[rank * kWarpLanes];
    return sum;
  }

  __device__ void Skip(int rounds) { round_ += rounds; }

 private:
  __device__ uint4* Messages() { return storage_.messages[round_ % 2]; }
  __device__ uint64_t* Barrier() { return &storage_.barriers[round_ % 2]; }

  // InPeer for cuda::ptx alone, which wants no more than the 32-bit address.
  template <typename Value>
  __device__ static Value* Map(Value* local, int rank) {
    uint32_t address = __cvta_generic_to_shared(local);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return static_cast<Value*>(__cvta_shared_to_generic(address));
  }

  Storage& storage_;
  uint32_t round_ = 0;
};

}  // namespace sortilege
