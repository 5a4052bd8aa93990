// The linear layer's kernel. Blocks stay on their multiprocessors, and take tile after tile.
//
// A block's warps have three roles. Two loaders copy slices of the factors into a ring in shared
// memory. Up to three warpgroups multiply them, and leave their results on trays. Two storers carry
// the trays to the output, while the next tile is being multiplied.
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
#include "cuda/linear/float32_output.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/loader.cuh"
#include "cuda/linear/multiplier.cuh"
#include "cuda/linear/prefetch.cuh"
#include "cuda/linear/ring.cuh"
#include "cuda/linear/tiles.cuh"
#include "cuda/linear/tray.cuh"

namespace sortilege::linear {

constexpr int kStorerThreads = kWarpgroupThreads - kLoaders * kWarpLanes;

// What passes between a warpgroup and the storers.
struct Handover {
  __device__ Handover(const Plan& plan, char* shared, int warpgroup)
      : tray(shared + plan.trays_offset + (plan.shares_tray() ? 0 : warpgroup * plan.tray_bytes)),
        cleared(kWarpgroupThreads + kStorerThreads, 1 + 2 * warpgroup),
        filled(kWarpgroupThreads + kStorerThreads, 2 + 2 * warpgroup) {}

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

// For the storers. They take every tile but the last.
__device__ __forceinline__ void StoreTiles(const Job& job, char* shared) {
  TileWalk walk(job.plan);
  if (job.out.is_float32 || walk.IsAtLast()) return;
#pragma unroll 1
  for (int warpgroup = 0; warpgroup < job.plan.trays; ++warpgroup) {
    Handover(job.plan, shared, warpgroup).cleared.arrive();
  }
  do {
    const Tile tile = walk.tile();
    walk.Advance();
#pragma unroll 1
    for (int warpgroup = 0; warpgroup < job.plan.warpgroups; ++warpgroup) {
      const Handover handover(job.plan, shared, warpgroup);
      const TrayContents contents(job, tile, warpgroup, handover.tray);
      handover.filled.sync();
      contents.Store(threadIdx.x % kStorerThreads, kStorerThreads);
      __syncwarp();
      // The tray goes to a later warpgroup with this tile, or else to one with the next tile.
      const int next = warpgroup + job.plan.trays;
      if (next < job.plan.warpgroups) {
        Handover(job.plan, shared, next).cleared.arrive();
      } else if (!walk.IsAtLast()) {
        Handover(job.plan, shared, next - job.plan.warpgroups).cleared.arrive();
      }
    }
  } while (!walk.IsAtLast());
}

// All threads start with equally many registers. Unless the sums are narrow, the helpers then give
// up what they can spare.
template <int kWidth>
struct Registers {
  static constexpr bool kAreMoved = kWidth > 32;
  static constexpr int kOfHelper = 56;
  static constexpr int kOfWarpgroup = MaxWarpgroups(kWidth) == 3 ? 152 : 224;
};

template <typename Element, int kWidth>
__global__ void __launch_bounds__(BlockThreads(MaxWarpgroups(kWidth)), 1)
    LinearKernel(const __grid_constant__ Job job) {
  char* const shared = SharedMemory();
  const int warp = UniformWarp();
  const int helper = warp - job.plan.warpgroups * kWarpgroupWarps;
  const bool is_helper = helper >= 0;

  if (helper == kLoaders && cute::elect_one_sync()) {
    reinterpret_cast<RingBarriers*>(shared)->Open(job.plan);
  }
  __syncwarp();
  ArriveInCluster();
  if (!is_helper) PrefetchFactors(job, TileWalk(job.plan).tile());
  AwaitCluster();

  using Budget = Registers<kWidth>;
  if (!is_helper) {
    if constexpr (Budget::kAreMoved) cutlass::arch::warpgroup_reg_alloc<Budget::kOfWarpgroup>();
    return MultiplyTiles<Element, kWidth>(job, shared, warp / kWarpgroupWarps);
  }
  if constexpr (Budget::kAreMoved) cutlass::arch::warpgroup_reg_dealloc<Budget::kOfHelper>();
  if (helper >= kLoaders) {
    StoreTiles(job, shared);
  } else if (cute::elect_one_sync()) {
    Loader(job, shared, helper == 0).Run();
  }
}

}  // namespace sortilege::linear
