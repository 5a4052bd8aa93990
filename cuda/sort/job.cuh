// What each kernel of a sort is given, and the functions that launch them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cuda/common/warp.cuh"
#include "cuda/sort/key_order.cuh"
#include "cuda/sort/launch.cuh"
#include "cuda/sort/plan.h"
#include "cuda/sort/scratch.h"
#include "cuda/sort/sort.h"

namespace sortilege::sort {

// Only Method::kOneBlock has more than one row.
struct Job : SortArguments, Plan {
  KeyOrder order;
  Scratch parts;
};

// The keys of some neighbouring parts of a row.
struct Parts {
  int64_t start;
  int count;
};

// `number` counts groups of that many parts, through all the rows.
__device__ inline Parts PartsAt(const Job& job, uint32_t number, int parts) {
  const uint32_t row_groups = job.row_parts / parts;
  const int first = number % row_groups * parts * job.part_keys;
  return {int64_t{number / row_groups} * job.length + first,
          min(parts * job.part_keys, job.length - first)};
}

// Tells where a bucket starts in the tile of that column.
__device__ inline uint16_t* RunStart(const Job& job, uint32_t bucket, uint32_t column) {
  return &job.parts.stripes[bucket / kStripeBuckets * job.columns + column]
              .starts[bucket % kStripeBuckets];
}

// A gather takes the runs thread by thread, and each thread has every kThreads-th column. In a wide
// gather those are neighbouring tiles: it would otherwise be in more pages than the TLB holds.
template <typename Shape>
struct Columns {
  static constexpr uint32_t kNeighbours = std::is_same_v<Shape, Wide> ? Shape::kOwnRuns : 1;

  __device__ static uint32_t Of(uint32_t tile) {
    return tile % kNeighbours * kThreads + tile / kNeighbours;
  }
};

// After AwaitPredecessor. Whether the plan is for other data than the row's.
__device__ inline bool IsCalledOff(const Job& job) {
  return job.data != Data::kAny &&
         Uniform(job.parts.findings->is_even) != (job.data == Data::kEven);
}

// For tests.
__device__ inline void Report(const Job& job, Detour detour, int level = 0) {
  if (job.detours && threadIdx.x == 0) atomicOr(job.detours, int32_t(detour) << level);
}

// For a kernel whose blocks loop over some items.
template <typename Shape>
int BlocksFor(const Job& job, int items) {
  return std::min(items, job.multiprocessors * Shape::kResidentBlocks);
}

// Each is in the file of its name.
cudaError_t LaunchRanking(const Job& job, cudaStream_t stream);
cudaError_t LaunchOneBlock(const Job& job, cudaStream_t stream);
cudaError_t LaunchPartMerges(const Job& job, cudaStream_t stream);
cudaError_t LaunchCounting(const Job& job, cudaStream_t stream);
cudaError_t LaunchSample(const Job& job, cudaStream_t stream);
cudaError_t LaunchProbe(const Job& job, cudaStream_t stream);
cudaError_t LaunchTiles(const Job& job, cudaStream_t stream);
cudaError_t LaunchBuckets(const Job& job, cudaStream_t stream);

}  // namespace sortilege::sort
