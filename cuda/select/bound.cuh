// A lower bound on a row's k-th largest level, from the maxima that a scan leaves.
//
// Split the row into groups. If k groups have a maximum of at least B, then k elements reach B.
// Groups are finely interleaved, so few of the largest share one, and the bound is close: on
// random rows it lets fewer than twice k elements through, as a rule.
#pragma once

#include <cstdint>

#include "cuda/common/cluster.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/row.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::select {

// For a small k the row is folded into one group for each vector of a turn, four to a lane.
constexpr int kGroups = kTurnVectors;
constexpr int kMaxPivotK = kGroups / 2;
static_assert(kGroups == 4 * kWarpLanes && kGroups <= kThreads);

template <int kBlocks>
struct BoundStorage {
  static constexpr int kBlockQuads = kGroups / 4 / kBlocks;

  uint4 block_groups[kBlockQuads];
  uint4 row_groups[kGroups / 4];
  uint32_t pivot_counts[kWarpLanes];
  alignas(8) LevelRange warps[kWarps];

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
  atomicMax(reinterpret_cast<uint32_t*>(storage.block_groups) + threadIdx.x % Row::kRun,
            thread_max);
  __syncthreads();
  constexpr int kBlockQuads = Row::kRun / 4;
  if (threadIdx.x < Row::kBlocks * kBlockQuads) {
    const int quad = threadIdx.x % kBlockQuads;
    exchange.Send(threadIdx.x / kBlockQuads, &storage.row_groups[Row::Rank() * kBlockQuads + quad],
                  storage.block_groups[quad]);
  }
  if (threadIdx.x < Row::kBlocks) exchange.Declare(threadIdx.x, kBlockQuads * sizeof(uint4));
  meanwhile();
  exchange.Wait();

  // Each lane has a pivot, and each warp counts how many of its share of the groups reach it.
  constexpr int kWarpQuads = kGroups / 4 / kWarps;
  const uint4 own = storage.row_groups[Lane()];
  const uint32_t largest = max(max(own.x, own.y), max(own.z, own.w));
  // The lanes' maxima include most of the first few ranks, but too few of the later ones.
  const uint32_t pivot = k <= kWarpLanes ? largest : own.x;
  uint32_t reaching = 0;
#pragma unroll
  for (int i = 0; i < kWarpQuads; ++i) {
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

// Each block bisects for a level that its share of k reaches, and the least of those is the bound.
template <typename Row, typename Meanwhile>
__device__ LevelRange BoundByBisection(const ThreadMaxima<Row>& maxima, uint32_t k,
                                       BoundStorage<Row::kBlocks>& storage,
                                       Exchange<Row::kBlocks>& exchange, Meanwhile meanwhile) {
  // Each part costs a barrier at each step, and a large cluster has enough groups without.
  constexpr int kParts =
      Row::kBlocks * kThreads >= 4 * kMaxGatheredK ? 1 : ThreadMaxima<Row>::kParts;
  const uint32_t parts[] = {kParts == 1 ? maxima.Max() : maxima.parts[0], maxima.parts[kParts - 1]};
  constexpr int kBlockGroups = kParts * kThreads;
  static_assert(kBlockGroups * Row::kBlocks >= kMaxGatheredK, "Too few groups for the largest k");
  const int share = (k + Row::kBlocks - 1) / Row::kBlocks;

  LevelRange warp = {WarpMin(min(parts[0], parts[kParts - 1])), WarpMax(maxima.Max())};
  if (Lane() == 0) storage.warps[Warp()] = warp;
  __syncthreads();
  warp = storage.warps[threadIdx.x % kWarps];
  const uint32_t top = WarpMax(warp.top);
  uint32_t low = WarpMin(warp.bound);
  uint32_t high = top;

  // Equal maxima cannot be told apart, so the count that is good enough grows as the search lasts.
  uint32_t stride = Row::Format::kUsualSpread;
  int reached = kBlockGroups;
  for (int enough = share + share / 8; low < high && reached > enough; ++enough) {
    // The bound is near the top as a rule, and a row that is mostly absent is settled at once.
    const uint32_t probe = low == 0 ? 1 : high - min((high - low) / 2, stride);
    int count = 0;
    for (int i = 0; i < kParts; ++i) count += __syncthreads_count(parts[i] >= probe);
    if (count >= share) {
      low = probe;
      reached = count;
    } else {
      high = probe - 1;
      stride = min(stride, UINT32_MAX / 4) * 4;
    }
  }

  exchange.Announce({low, top});
  meanwhile();
  const uint4 peer = exchange.Listen();
  return {WarpMin(peer.x), WarpMax(peer.y)};
}

// At least k elements reach the bound, or else it is 1 and all that can be selected reach it.
// Calls `meanwhile` while messages travel.
template <typename Row, typename Meanwhile>
__device__ LevelRange BoundRow(const ThreadMaxima<Row>& maxima, int k,
                               BoundStorage<Row::kBlocks>& storage,
                               Exchange<Row::kBlocks>& exchange, Meanwhile meanwhile) {
  const LevelRange range = k <= kMaxPivotK
                               ? BoundByPivots<Row>(maxima.Max(), k, storage, exchange, meanwhile)
                               : BoundByBisection(maxima, k, storage, exchange, meanwhile);
  return {max(range.bound, 1u), range.top};
}

}  // namespace sortilege::select
