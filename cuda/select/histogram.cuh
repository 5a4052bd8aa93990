// Histograms that find where a running amount, taken from the highest bin down, meets a goal.
//
// An Amount is uint32_t for counts, or uint64_t for weights. Both are integers, so the order of the
// additions changes nothing.
#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "cuda/common/messages.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/shape.h"

namespace sortilege::select {

constexpr int kThreadBits = cuda::std::countr_zero(uint32_t{kThreads});
static_assert(1 << kThreadBits == kThreads);

// The bin in which the goal is met, or the lowest if it never is.
template <typename Amount>
struct Found {
  uint32_t bin;
  Amount wanted;  // What the higher bins leave of the goal.
  Amount amount;  // In the bin.
};

__device__ inline void AddToShared(uint32_t* counter, uint32_t amount) {
  atomicAdd(counter, amount);
}

// Shared memory adds only 32 bits at once; a 64-bit atomicAdd would be a loop of swaps.
__device__ inline void AddToShared(uint64_t* counter, uint64_t amount) {
  auto* words = reinterpret_cast<uint32_t*>(counter);
  const uint32_t high = (amount + atomicAdd(&words[0], uint32_t(amount))) >> 32;
  if (high != 0) atomicAdd(&words[1], high);
}

// One block's, with a bin for each thread.
template <typename Amount>
class BlockHistogram {
 public:
  static constexpr int kBinBits = kThreadBits;

  struct Storage {
    Amount bins[kThreads];
    Amount warp_sums[kWarps];
    Found<Amount> found;
  };

  __device__ explicit BlockHistogram(Storage& storage) : storage_(storage) {}

  __device__ void Clear() {
    storage_.bins[OwnBin()] = 0;
    __syncthreads();
  }

  __device__ void Add(uint32_t bin, Amount amount) { AddToShared(&storage_.bins[bin], amount); }

  __device__ Found<Amount> Find(Amount goal) {
    __syncthreads();
    const Amount amount = storage_.bins[OwnBin()];
    const Amount warp_sum = WarpSum(amount);
    if (Lane() == 0) storage_.warp_sums[Warp()] = warp_sum;
    Amount above = SumBefore(amount);
    __syncthreads();
    above += WarpSum(Lane() < Warp() ? storage_.warp_sums[Lane()] : 0);
    if (above < goal && (goal <= above + amount || OwnBin() == 0)) {
      storage_.found = {OwnBin(), goal - above, amount};
    }
    __syncthreads();
    return storage_.found;
  }

 private:
  __device__ static uint32_t OwnBin() { return kThreads - 1 - threadIdx.x; }

  Storage& storage_;
};

// A cluster's. Each block keeps its own bins, with the sums over each *run* of 32 of them. The
// blocks add up only what lies on the way to the goal, which takes a round of messages for each
// level.
template <typename Amount, int kBlocks, int kBits>
class ClusterHistogram {
 public:
  static constexpr int kBinBits = kBits;
  static constexpr int kBins = 1 << kBinBits;
  static constexpr int kRuns = kBins / kWarpLanes;
  static constexpr int kIgnoredBin = kBins;  // Adding to it can be cheaper than a branch.

  struct Storage {
    alignas(16) Amount bins[kBins + kWarpLanes];
    Amount run_sums[kRuns];
    Found<Amount> found[3];  // At each level.
  };

  // `salt` is the same throughout the cluster, and has nothing to do with the keys.
  __device__ ClusterHistogram(Storage& storage, Exchange<kBlocks>& exchange, uint32_t salt)
      : storage_(storage), exchange_(exchange), multiplier_(salt * kGoldenRatio | 1) {}

  __device__ void Clear() {
#pragma unroll
    for (int i = 0; i < kThreadBins; ++i) storage_.bins[i * kThreads + threadIdx.x] = 0;
    __syncthreads();
  }

  __device__ void Add(uint32_t bin, Amount amount) { AddToShared(Counter(bin), amount); }
  __device__ void Set(uint32_t bin, Amount amount) { *Counter(bin) = amount; }

  // For all threads of the cluster.
  __device__ Found<Amount> Find(Amount goal) {
    __syncthreads();
    Summarise();
    __syncthreads();
    Found<Amount> found = {0, goal, 0};
    if constexpr (kLaneRuns > 1) {
      found = Descend(0, found, kWarpLanes, [&](int lane) { return SumOfRuns(lane); });
    }
    found = Descend(1, found, kLaneRuns > 1 ? kLaneRuns : kWarpLanes,
                    [&](int run) { return storage_.run_sums[run]; });
    return Descend(2, found, kWarpLanes, [&](int bin) { return *Counter(bin); });
  }

 private:
  static constexpr int kThreadBins = kBins / kThreads;
  static constexpr int kLaneRuns = kRuns / kWarpLanes;
  static_assert(kLaneRuns >= 1);
  static constexpr uint32_t kGoldenRatio = 0x9e3779b9;

  // Each 32 bins are shuffled over the banks of shared memory by a salted hash. With any fixed
  // layout, some data would send a whole warp to one bank.
  __device__ uint32_t Place(uint32_t bin) const {
    constexpr int kBankBits = 5;
    const uint32_t scattered = (bin >> kBankBits) * multiplier_;
    return bin ^ (scattered * scattered >> (32 - kBankBits));
  }
  __device__ Amount* Counter(uint32_t bin) { return &storage_.bins[Place(bin)]; }

  // The shuffle keeps a run together, and the order of its bins does not matter to a sum.
  __device__ void Summarise() {
#pragma unroll
    for (int i = 0; i < kThreadBins; ++i) {
      const Amount sum = WarpSum(storage_.bins[i * kThreads + threadIdx.x]);
      if (Lane() == 0) storage_.run_sums[i * kWarps + Warp()] = sum;
    }
  }

  __device__ Amount SumOfRuns(int lane) const {
    Amount sum = 0;
#pragma unroll
    for (int i = 0; i < kLaneRuns; ++i) sum += storage_.run_sums[lane * kLaneRuns + i];
    return sum;
  }

  // The child of `parent` that meets the goal, or else the lowest.
  template <typename AmountOf>
  __device__ Found<Amount> Descend(int level, Found<Amount> parent, int children,
                                   AmountOf amount_of) {
    const uint32_t highest = parent.bin * children + children - 1;
    exchange_.SumByLane(Lane() < children ? amount_of(highest - Lane()) : 0, [&](Amount amount) {
      const Amount above = SumBefore(amount);
      if (above < parent.wanted && (parent.wanted <= above + amount || Lane() == children - 1) &&
          Lane() < children) {
        storage_.found[level] = {highest - Lane(), parent.wanted - above, amount};
      }
    });
    return storage_.found[level];
  }

  Storage& storage_;
  Exchange<kBlocks>& exchange_;
  const uint32_t multiplier_;
};

}  // namespace sortilege::select
