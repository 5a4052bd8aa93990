// Radix selection: the exact way to a row's k-th largest key, for any k and any data.
//
// Each pass reads the row, counts the keys of the current interval into 8,192 bins, and continues
// in the bin that holds the k-th. A float32 row of up to 2^21 elements takes four passes at most.
#pragma once

#include <cstdint>
#include <cub/warp/warp_scan.cuh>

#include "cuda/common/cluster.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/row.cuh"

namespace sortilege::select {

// A block's counts, with the sums over each thread's and each warp's bins. Peers read all three.
class Histogram {
 public:
  static constexpr int kBinBits = 13;
  static constexpr int kBins = 1 << kBinBits;
  static constexpr int kIgnoredBin = kBins;  // Counting into it is cheaper than a branch.

  // The bin that holds the k-th largest key of the cluster.
  struct Found {
    uint32_t bin;
    uint32_t rank;   // Of that key in the bin, from 1; above `count` if there are too few keys.
    uint32_t count;  // Keys in the bin.
  };

  struct Storage {
    alignas(16) uint32_t bins[kBins + kWarpLanes];
    uint32_t thread_sums[kThreads];
    uint32_t warp_sums[kWarps];
    Found found;
    cub::WarpScan<uint32_t>::TempStorage scan;
  };

  // `salt` is the same throughout the cluster, and has nothing to do with the keys.
  __device__ Histogram(Storage& storage, uint32_t salt)
      : storage_(storage), multiplier_(salt * kGoldenRatio | 1) {}

  __device__ void Clear() {
#pragma unroll
    for (int i = 0; i < kThreadBins; ++i) storage_.bins[i * kThreads + threadIdx.x] = 0;
    __syncthreads();
  }

  __device__ void Add(uint32_t bin) { atomicAdd(Counter(bin), 1); }

  // For all threads of the cluster. No peer reads this block's memory after it returns.
  template <int kBlocks>
  __device__ Found Find(uint32_t k) {
    __syncthreads();
    Summarise();
    SyncCluster();
    if (Warp() == 0) {
      Found found = {0, k, 0};
      Descend<kBlocks>(found, kWarps, [&](int warp) { return &storage_.warp_sums[warp]; });
      Descend<kBlocks>(found, kWarpLanes,
                       [&](int thread) { return &storage_.thread_sums[thread]; });
      Descend<kBlocks>(found, kThreadBins, [&](int bin) { return Counter(bin); });
      if (Lane() == 0) storage_.found = found;
    }
    SyncCluster();
    return storage_.found;
  }

 private:
  static constexpr int kThreadBins = kBins / kThreads;
  static constexpr uint32_t kGoldenRatio = 0x9e3779b9;

  // Each 32 bins are shuffled over the banks of shared memory by a salted hash. With any fixed
  // layout, some data would send a whole warp to one bank.
  __device__ uint32_t Place(uint32_t bin) const {
    constexpr int kBankBits = 5;
    const uint32_t scattered = (bin >> kBankBits) * multiplier_;
    return bin ^ (scattered * scattered >> (32 - kBankBits));
  }
  __device__ uint32_t* Counter(uint32_t bin) { return &storage_.bins[Place(bin)]; }

  __device__ void Summarise() {
    // The shuffle keeps a thread's bins together, and their order does not matter to a sum.
    const uint32_t first = Place(threadIdx.x * kThreadBins) / kThreadBins * kThreadBins;
    uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < kThreadBins; ++i) sum += storage_.bins[first + i];
    storage_.thread_sums[threadIdx.x] = sum;
    sum = WarpSum(sum);
    if (Lane() == 0) storage_.warp_sums[Warp()] = sum;
  }

  // Moves `found` to the one of its children that holds the key, or else to the lowest.
  template <int kBlocks, typename CounterOf>
  __device__ void Descend(Found& found, int children, CounterOf counter_of) {
    const int highest = found.bin * children + children - 1;
    uint32_t count = 0;
    if (Lane() < children) {
      uint32_t* counter = counter_of(highest - Lane());
#pragma unroll 8
      for (int rank = 0; rank < kBlocks; ++rank) count += *InPeer(counter, rank);
    }
    uint32_t above;
    cub::WarpScan<uint32_t>(storage_.scan).ExclusiveSum(count, above);
    const int lane = min(__popc(LanesWhere(above + count < found.rank)), children - 1);
    found = {uint32_t(highest - lane), found.rank - FromLane(above, lane), FromLane(count, lane)};
  }

  Storage& storage_;
  const uint32_t multiplier_;
};

// A key that between k and k + surplus of the row's keys reach, among those with levels in
// `range`. If there are fewer than k of those, they all reach it.
template <typename Row>
__device__ Key SelectByRadix(const Row& row, uint32_t k, uint32_t surplus, LevelRange range,
                             Histogram::Storage& storage) {
  Histogram histogram(storage, row.address() / kVectorBytes);
  Key low = row.LeastKeyAt(range.bound);
  Key span = row.KeyOf(range.top, 0) - low;
  while (true) {
    const int shift = max(0, 64 - __clzll(span) - Histogram::kBinBits);
    const auto count = [&](uint32_t level, int index) {
      const Key offset = row.KeyOf(level, index) - low;
      histogram.Add(offset <= span ? offset >> shift : Histogram::kIgnoredBin);
    };

    histogram.Clear();
    const uint32_t least_level = row.LevelOf(low);
    const uint32_t edge = row.LevelAt(row.EdgeIndex());
    row.ForEachVector([&](int step, const typename Row::Vector& vector) {
      if (vector.Max() < least_level) return;
#pragma unroll
      for (int i = 0; i < Row::kWidth; ++i) count(vector.levels[i], row.IndexAtStep(step) + i);
    });
    if (edge != 0) count(edge, row.EdgeIndex());

    const Histogram::Found found = histogram.Find<Row::kBlocks>(k);
    const Key skipped = Key{found.bin} << shift;
    low += skipped;
    if (found.count <= found.rank + surplus) return low;
    span = min(span - skipped, (Key{1} << shift) - 1);
    k = found.rank;
  }
}

}  // namespace sortilege::select
