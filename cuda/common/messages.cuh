// Messages between the blocks of a cluster.
//
// A message is an asynchronous store into a peer's shared memory that also counts its bytes on the
// peer's mbarrier. That takes one trip, where a cluster barrier takes a memory fence and empties
// the L1 cache.
#pragma once

#include <cstdint>
#include <cuda/ptx>
#include <type_traits>

#include "cuda/common/cluster.cuh"
#include "cuda/common/warp.cuh"

namespace sortilege {

// Lies in each block's shared memory, and tells when all that was declared to the block has come.
// A block must not exit while a message is on its way to it.
template <int kBlocks>
class Postbox {
 public:
  // For one thread, before JoinCluster. Each delivery takes that many declarations.
  __device__ void Open(uint32_t declarations) {
    if constexpr (kIsAlone) declarations = kLoneArrivals;
    cuda::ptx::mbarrier_init(&barrier_, declarations);
  }

  // Stores `value` at `slot` in the block of the given rank.
  template <typename Word>
  __device__ void Send(int rank, Word* slot, Word value) {
    if constexpr (kIsAlone) {
      *slot = value;
      Arrive(sizeof(Word));
    } else if constexpr (std::is_same_v<Word, uint4>) {
      const uint32_t words[] = {value.x, value.y, value.z, value.w};
      cuda::ptx::st_async(InPeer(&slot->x, rank), words, InPeer(&barrier_, rank));
    } else {
      cuda::ptx::st_async(InPeer(slot, rank), value, InPeer(&barrier_, rank));
    }
  }

  // For one thread, before or after the bytes are sent.
  __device__ void Declare(int rank, uint32_t bytes) {
    namespace ptx = cuda::ptx;
    if constexpr (kIsAlone) {
      Arrive(kLoneArrivals - bytes);
    } else {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_relaxed, ptx::scope_cluster, ptx::space_cluster,
                                     InPeer(&barrier_, rank), bytes);
    }
  }

  // Deliveries are numbered from 0.
  __device__ void Wait(uint32_t delivery = 0) {
    namespace ptx = cuda::ptx;
    if constexpr (kIsAlone) {
      while (!ptx::mbarrier_try_wait_parity(&barrier_, delivery % 2)) {
      }
    } else {
      while (!ptx::mbarrier_try_wait_parity(ptx::sem_relaxed, ptx::scope_cluster, &barrier_,
                                            delivery % 2)) {
      }
      ptx::fence_sync_restrict(ptx::sem_acquire, ptx::space_cluster, ptx::scope_cluster);
    }
  }

 private:
  // A block without peers has no asynchronous stores. It counts each byte as an arrival, and its
  // one declaration makes up the rest.
  static constexpr bool kIsAlone = kBlocks == 1;
  static constexpr uint32_t kLoneArrivals = 1 << 19;

  __device__ void Arrive(uint32_t count) {
    namespace ptx = cuda::ptx;
    ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier_, count);
  }

  // The same variable in another block, for cuda::ptx, which wants only the 32-bit address.
  template <typename Value>
  __device__ static Value* InPeer(Value* local, int rank) {
    uint32_t address = __cvta_generic_to_shared(local);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return static_cast<Value*>(__cvta_shared_to_generic(address));
  }

  uint64_t barrier_;
};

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
    Postbox<kBlocks> postboxes[2];

    // For one thread, before JoinCluster.
    __device__ void Open() {
      for (Postbox<kBlocks>& postbox : postboxes) postbox.Open(kBlocks);
    }
  };

  __device__ explicit Exchange(Storage& storage) : storage_(storage) {}

  // Which of two buffers this round may use.
  __device__ int parity() const { return round_ % 2; }
  __device__ Postbox<kBlocks>& postbox() { return storage_.postboxes[parity()]; }

  template <typename Word>
  __device__ void Send(int rank, Word* slot, Word value) {
    postbox().Send(rank, slot, value);
  }

  // For one thread: how much this whole block sends to that one in this round.
  __device__ void Declare(int rank, uint32_t bytes) { postbox().Declare(rank, bytes); }

  // For the whole block, in place of Declare, where each block knows how much it will be sent.
  __device__ void Expect(uint32_t bytes) {
    if (threadIdx.x < kBlocks) {
      Declare(threadIdx.x, threadIdx.x == ClusterRank<kBlocks>() ? bytes : 0);
    }
  }

  // Ends the round, once every block has declared and all that it declared has come.
  __device__ void Wait() {
    postbox().Wait(round_ / 2);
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
    return messages[Lane() % kBlocks];
  }

  // A whole round, for a block whose warps have the same values, so that each can serve one peer.
  // The first warp then calls take(sum), in each lane with that lane's sum over the blocks.
  template <typename Integer, typename Take>
  __device__ void SumByLane(Integer value, Take take) {
    if constexpr (kBlocks > 1) {
      auto* addends = reinterpret_cast<Integer*>(storage_.addends[parity()]) + Lane();
      if (Warp() < kBlocks) {
        Send(Warp(), &addends[ClusterRank<kBlocks>() * kWarpLanes], value);
        if (Lane() == 0) Declare(Warp(), kWarpLanes * sizeof(Integer));
      }
      if (IsFirstWarp()) {
        postbox().Wait(round_ / 2);
        value = 0;
#pragma unroll 8
        for (int rank = 0; rank < kBlocks; ++rank) value += addends[rank * kWarpLanes];
      }
      ++round_;
    }
    if (IsFirstWarp()) take(value);
    __syncthreads();
  }

 private:
  __device__ uint4* Messages() { return storage_.messages[parity()]; }

  Storage& storage_;
  uint32_t round_ = 0;
};

}  // namespace sortilege
