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

  // The bin that holds the k-th largest key of the cluster.
  struct Found {
    uint32_t bin;
    uint32_t rank;   // Of that key in the bin, from 1; above `count` if there are too few keys.
    uint32_t count;  // Keys in the bin.
  };

  __device__ void Clear() {
#pragma unroll
    for (int i = 0; i < kThreadBins; ++i) OwnBins()[i] = 0;
    __syncthreads();
  }

  __device__ void Add(uint32_t bin) { atomicAdd(&bins_[Padded(bin)], 1); }

  // For all threads of the cluster. No peer reads this block's memory after it returns.
  template <int kBlocks>
  __device__ Found Find(uint32_t k) {
    __syncthreads();
    Summarise();
    SyncCluster();
    if (Warp() == 0) {
      Found found = {0, k, 0};
      Descend<kBlocks>(found, kWarps, [&](int warp) { return &warp_sums_[warp]; });
      Descend<kBlocks>(found, kWarpLanes, [&](int thread) { return &thread_sums_[thread]; });
      Descend<kBlocks>(found, kThreadBins, [&](int bin) { return &bins_[Padded(bin)]; });
      if (Lane() == 0) found_ = found;
    }
    SyncCluster();
    return found_;
  }

 private:
  using Scan = cub::WarpScan<uint32_t>;
  static constexpr int kBins = 1 << kBinBits;
  static constexpr int kThreadBins = kBins / kThreads;
  static constexpr int kPaddedBins = kBins + kBins / kWarpLanes;

  // Spreads bins that are a power of two apart over the banks of shared memory.
  __device__ static uint32_t Padded(uint32_t bin) { return bin + bin / kWarpLanes; }

  __device__ uint32_t* OwnBins() { return &bins_[Padded(threadIdx.x * kThreadBins)]; }

  __device__ void Summarise() {
    uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < kThreadBins; ++i) sum += OwnBins()[i];
    thread_sums_[threadIdx.x] = sum;
    sum = WarpSum(sum);
    if (Lane() == 0) warp_sums_[Warp()] = sum;
  }

  // Moves `found` to the one of its children that holds the key, or else to the lowest.
  template <int kBlocks, typename Counter>
  __device__ void Descend(Found& found, int children, Counter counter) {
    const int highest = found.bin * children + children - 1;
    uint32_t count = 0;
    if (Lane() < children) {
#pragma unroll 8
      for (int rank = 0; rank < kBlocks; ++rank) count += *InPeer(counter(highest - Lane()), rank);
    }
    uint32_t above;
    Scan(scan_).ExclusiveSum(count, above);
    const int lane = min(__popc(LanesWhere(above + count < found.rank)), children - 1);
    found = {uint32_t(highest - lane), found.rank - FromLane(above, lane), FromLane(count, lane)};
  }

  uint32_t bins_[kPaddedBins];
  uint32_t thread_sums_[kThreads];
  uint32_t warp_sums_[kWarps];
  Found found_;
  Scan::TempStorage scan_;
};

// A key that between k and k + surplus of the row's keys reach, among those with levels in
// `range`. If there are fewer than k of those, they all reach it.
template <typename Row>
__device__ Key SelectByRadix(const Row& row, uint32_t k, uint32_t surplus, LevelRange range,
                             Histogram& histogram) {
  Key low = row.LeastKeyAt(range.bound);
  Key span = row.KeyOf(range.top, 0) - low;
  while (true) {
    const int shift = max(0, 64 - __clzll(span) - Histogram::kBinBits);
    const auto count = [&](uint32_t level, int index) {
      const Key offset = row.KeyOf(level, index) - low;
      if (offset <= span) histogram.Add(offset >> shift);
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
