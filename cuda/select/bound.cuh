// A lower bound on a row's k-th largest level, from the maxima that a scan leaves.
//
// Split the row into groups. If k groups have a maximum of at least B, then k elements reach B.
// Groups are finely interleaved, so few of the largest share one, and the bound is close: on
// random rows it lets fewer than twice k elements through, as a rule.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/common/messages.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/histogram.cuh"
#include "cuda/select/row.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::select {

// For a small k the row is folded into about one group for each vector of a turn, four to a lane.
constexpr int kMaxGroups = kMaxTurnVectors;
constexpr int kMaxPivotK = kMaxGroups / 2;
static_assert(kMaxGroups == 4 * kWarpLanes && kMaxGroups <= kThreads);

template <int kBlocks>
struct BoundStorage {
  static constexpr int kBlockQuads = kMaxGroups / 4 / kBlocks;
  static constexpr int kQuads = kBlocks * kBlockQuads;

  uint4 block_groups[kBlockQuads];
  uint4 row_groups[kQuads];
  uint32_t pivot_counts[kWarpLanes];
  uint32_t warp_tops[kWarps];

  // For the whole block, before JoinCluster.
  __device__ void Open() {
    if (threadIdx.x < kBlockQuads) block_groups[threadIdx.x] = {};
    if (threadIdx.x < kWarpLanes) pivot_counts[threadIdx.x] = 0;
  }
};

// Every block gets all the groups' maxima, and tries a quarter of them as the bound at once.
template <typename Row, typename Meanwhile>
__device__ LevelRange BoundByPivots(uint32_t thread_max, int k, BoundStorage<Row::kBlocks>& storage,
                                    Exchange<Row::kBlocks>& exchange, Meanwhile meanwhile) {
  constexpr int kBlockQuads = BoundStorage<Row::kBlocks>::kBlockQuads;
  constexpr int kQuads = BoundStorage<Row::kBlocks>::kQuads;
  atomicMax(reinterpret_cast<uint32_t*>(storage.block_groups) + threadIdx.x % (4 * kBlockQuads),
            thread_max);
  __syncthreads();
  if (threadIdx.x < kQuads) {
    const int quad = threadIdx.x % kBlockQuads;
    exchange.Send(threadIdx.x / kBlockQuads, &storage.row_groups[Row::Rank() * kBlockQuads + quad],
                  storage.block_groups[quad]);
  }
  if (threadIdx.x < Row::kBlocks) exchange.Declare(threadIdx.x, kBlockQuads * sizeof(uint4));
  meanwhile();
  exchange.Wait();

  // Each lane has a pivot, and each warp counts how many of its share of the groups reach it.
  constexpr int kWarpQuads = kMaxGroups / 4 / kWarps;
  const uint4 own = storage.row_groups[Lane() % kQuads];
  const uint32_t largest = max(max(own.x, own.y), max(own.z, own.w));
  // The lanes' maxima include most of the first few ranks, but too few of the later ones.
  const uint32_t pivot = k <= kQuads ? largest : own.x;
  uint32_t reaching = 0;
#pragma unroll
  for (int i = 0; i < kWarpQuads; ++i) {
    static_assert(kQuads % kWarpQuads == 0);
    if (kQuads < kWarps * kWarpQuads && Warp() >= kQuads / kWarpQuads) break;
    const uint4 quad = storage.row_groups[Warp() * kWarpQuads + i];
    const uint32_t levels[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
    for (int j = 0; j < 4; ++j) reaching |= levels[j] >= pivot ? 1u << (4 * i + j) : 0;
  }
  atomicAdd(&storage.pivot_counts[Lane()], __popc(reaching));
  const uint32_t top = WarpMax(largest);
  const uint32_t least = min(min(own.x, own.y), min(own.z, own.w));
  __syncthreads();
  const uint32_t bound = WarpMax(storage.pivot_counts[Lane()] >= k ? pivot : 0);
  return {bound != 0 ? bound : WarpMin(least), top};
}

// Counts a block's maxima by level. It is needed only while the bound is sought.
struct BoundBins {
  static constexpr int kBits = std::min(8, kThreadBits);
  static constexpr int kEachLane = (1 << kBits) / kWarpLanes;
  static constexpr uint32_t kNever = UINT32_MAX;

  alignas(16) uint32_t counts[1 << kBits];  // The highest levels come first.

  // For the whole block. A barrier has to follow.
  __device__ void Clear() {
    if (threadIdx.x < 1 << kBits) counts[threadIdx.x] = 0;
  }

  // For a warp. How many bins leave the count short of the goal, and the count with one more bin,
  // or kNever.
  __device__ uint2 Find(uint32_t goal) const {
    uint32_t running[kEachLane];
#pragma unroll
    for (int i = 0; i < kEachLane; ++i) {
      running[i] = (i == 0 ? 0 : running[i - 1]) + counts[Lane() * kEachLane + i];
    }
    const uint32_t before = SumBefore(running[kEachLane - 1]);
    uint32_t bins = 0;
    uint32_t count = kNever;
#pragma unroll
    for (const uint32_t own : running) {
      bins += before + own < goal;
      if (before + own >= goal) count = min(count, before + own);
    }
    return {WarpSum(bins), WarpMin(count)};
  }
};

// Each block finds a level that its share of k reaches, and the least of those is the bound.
template <typename Row, typename Meanwhile, typename OnRepeat>
__device__ LevelRange BoundByShares(const ThreadMaxima<Row>& maxima, uint32_t k,
                                    BoundStorage<Row::kBlocks>& storage, BoundBins& bins,
                                    Exchange<Row::kBlocks>& exchange, Meanwhile meanwhile,
                                    OnRepeat on_repeat) {
  const uint32_t share = (k + Row::kBlocks - 1) / Row::kBlocks;
  const uint32_t close_enough = share + share / 8;
  const uint32_t warp_top = WarpMax(maxima.Max());
  if (Lane() == 0) storage.warp_tops[Warp()] = warp_top;
  bins.Clear();
  __syncthreads();
  const uint32_t top = WarpMax(storage.warp_tops[threadIdx.x % kWarps]);

  // The block's bound is from `low` to `high`, and as a rule near the top.
  uint32_t high = top;
  uint32_t low = top - min(top, Row::Format::kUsualSpread - 1);
  while (true) {
    const int shift = max(0, 32 - __clz(high - low) - BoundBins::kBits);
#pragma unroll
    for (const uint32_t level : maxima.parts) {
      if (level >= low) atomicAdd(&bins.counts[(high - min(level, high)) >> shift], 1);
    }
    __syncthreads();
    const auto [short_bins, count] = bins.Find(share);
    if (count == BoundBins::kNever) {
      if (low <= 1) break;  // Too few groups have an element that can be selected.
      high = low - 1;
      low = 1;
    } else {
      high -= short_bins << shift;
      low = high - min(high - low, (1u << shift) - 1);
      if (low == high || count <= close_enough) break;
    }
    on_repeat();
    __syncthreads();
    bins.Clear();
    __syncthreads();
  }

  exchange.Announce({low, top});
  meanwhile();
  const uint4 peer = exchange.Listen();
  return {WarpMin(peer.x), WarpMax(peer.y)};
}

// At least k elements reach the bound, or else it is 1 and all that can be selected reach it.
// Calls `meanwhile` while messages travel, and `on_repeat` before each pass after the first.
template <typename Row, typename Meanwhile, typename OnRepeat>
__device__ LevelRange BoundRow(const ThreadMaxima<Row>& maxima, int k,
                               BoundStorage<Row::kBlocks>& storage, BoundBins& bins,
                               Exchange<Row::kBlocks>& exchange, Meanwhile meanwhile,
                               OnRepeat on_repeat) {
  const LevelRange range =
      k <= kMaxPivotK ? BoundByPivots<Row>(maxima.Max(), k, storage, exchange, meanwhile)
                      : BoundByShares(maxima, k, storage, bins, exchange, meanwhile, on_repeat);
  return {max(range.bound, 1u), range.top};
}

}  // namespace sortilege::select
