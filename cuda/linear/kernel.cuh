// The linear layer's kernel. Blocks stay on their multiprocessors, and take tile after tile.
//
// A block's warps have three roles. A loader copies slices of both factors into a ring in shared
// memory. One or two warpgroups multiply them, and leave their results on trays. For each warpgroup
// a storer carries the tray to the output, while the next tile is being multiplied.
//
// No sum is ever split, which is what makes a token's results independent of its batch. A small
// batch fills the GPU with narrow tiles instead: only the width is fixed at compile time.
#pragma once

#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>

#include <cute/arch/cluster_sm90.hpp>

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/linear/addends.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/loader.cuh"
#include "cuda/linear/multiplier.cuh"
#include "cuda/linear/output.cuh"
#include "cuda/linear/prefetch.cuh"
#include "cuda/linear/ring.cuh"
#include "cuda/linear/tiles.cuh"

namespace sortilege::linear {

// What passes between a warpgroup and its storer.
struct Handover {
  static constexpr int kThreads = kWarpgroupThreads + kWarpLanes;

  __device__ Handover(const Plan& plan, char* shared, int warpgroup)
      : tray(shared + plan.trays_offset + warpgroup * plan.tray_bytes),
        cleared(kThreads, 1 + 2 * warpgroup),
        filled(kThreads, 2 + 2 * warpgroup) {}

  char* const tray;
  const cutlass::arch::NamedBarrier cleared;
  const cutlass::arch::NamedBarrier filled;
};

// For a warpgroup.
template <typename Element, int kWidth>
__device__ __forceinline__ void MultiplyTiles(const Job& job, char* shared, int warpgroup) {
  Multiplier<Element, kWidth> multiplier(job.plan, shared, warpgroup);
  const Handover handover(job.plan, shared, warpgroup);
  const cutlass::arch::NamedBarrier all_warpgroups(job.plan.warpgroups * kWarpgroupThreads);
  AwaitPredecessor();
  for (TileWalk walk(job.plan); walk.HasTile(); walk.Advance()) {
    const Tile tile = walk.tile();
    // With nothing more to multiply, the warpgroup is its own storer, and the ring is its tray.
    const bool is_last = walk.IsAtLast();
    char* const tray =
        is_last ? shared + kFirstStageOffset + warpgroup * job.plan.tray_bytes : handover.tray;
    const TrayContents contents(job, tile, warpgroup, tray);

    Addends<Element, kWidth> addends(job, tile);
    Sums<kWidth> sums;
    multiplier.MultiplyTile(sums);
    addends.AddTo(sums);

    if (job.out.is_float32) {
      StoreFloat32(job, tile, sums);
      continue;
    }
    is_last ? all_warpgroups.sync() : handover.cleared.sync();
    FillTray<Element>(job, sums, tray);
    if (is_last) {
      all_warpgroups.sync();
      return contents.Store(threadIdx.x % kWarpgroupThreads, kWarpgroupThreads);
    }
    handover.filled.arrive();
  }
}

// For one warp.
__device__ inline void StoreTiles(const Job& job, char* shared, int warpgroup) {
  if (job.out.is_float32) return;
  const Handover handover(job.plan, shared, warpgroup);
  for (TileWalk walk(job.plan); !walk.IsAtLast(); walk.Advance()) {
    handover.cleared.arrive();
    const TrayContents contents(job, walk.tile(), warpgroup, handover.tray);
    handover.filled.sync();
    contents.Store(Lane(), kWarpLanes);
    __syncwarp();
  }
}

template <typename Element, int kWidth>
__global__ void __launch_bounds__(BlockThreads(kMaxWarpgroups), 1)
    LinearKernel(const __grid_constant__ Job job) {
  constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpLanes;
  const int warp = UniformWarp();
  char* const shared = SharedMemory();
  const int loader_warp = job.plan.warpgroups * kWarpgroupWarps;
  if (warp == loader_warp + kLoaders && cute::elect_one_sync()) {
    reinterpret_cast<RingBarriers*>(shared)->Open(job.plan);
  }
  __syncwarp();
  ArriveInCluster();
  if (warp < loader_warp) {
    const Tile tile = TileWalk(job.plan).tile();
    PrefetchFactor(job, tile, true);
    PrefetchFactor(job, tile, false);
  }
  AwaitCluster();

  // Wide sums need the registers that the helpers can spare.
  constexpr bool kMovesRegisters = kWidth > 128;
  if (warp < loader_warp) {
    if constexpr (kMovesRegisters) cutlass::arch::warpgroup_reg_alloc<224>();
    return MultiplyTiles<Element, kWidth>(job, shared, warp / kWarpgroupWarps);
  }
  if constexpr (kMovesRegisters) cutlass::arch::warpgroup_reg_dealloc<56>();
  if (const int storer = warp - loader_warp - kLoaders; storer >= 0) {
    if (storer < job.plan.warpgroups) StoreTiles(job, shared, storer);
  } else if (cute::elect_one_sync()) {
    Loader(job, shared, warp == loader_warp).Run();
  }
}

}  // namespace sortilege::linear
