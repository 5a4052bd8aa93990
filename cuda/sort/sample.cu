// Takes a sample that is too large for each block to take by itself. One launch finds its range,
// and the next reads it again, from L2, to count it.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/sample.cuh"

namespace sortilege::sort {
namespace {

using Cells = Sample<Large>::Cells;

static_assert(Twin::kOwnCells == Large::kOwnCells, "Tiles of both shapes use these counts");

struct CountStorage {
  Cells cells;
  RangeFinder range_finder;
};

__global__ void __launch_bounds__(kThreads) FindSampleRange(const __grid_constant__ Job job) {
  AwaitPredecessor();
  AdmitSuccessor();
  for (int i = blockIdx.x * kThreads + threadIdx.x; i < Cells::kCount; i += gridDim.x * kThreads) {
    job.parts.cell_counts[i] = 0;
  }
  const KeyRange range = Sample<Large>(job, blockIdx.x).Range(DynamicShared<RangeFinder>());
  if (threadIdx.x == 0) job.parts.sample_ranges[blockIdx.x] = range;
}

__global__ void __launch_bounds__(kThreads) CountSample(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<CountStorage>();
  storage.cells.Clear();
  AwaitPredecessor();
  AdmitSuccessor();
  Sample<Large> sample(job, blockIdx.x);
  sample.Count(storage.cells, sample.WholeRange(job, storage.range_finder));
  storage.cells.AddTo(job.parts.cell_counts);
}

}  // namespace

cudaError_t LaunchSample(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR((Launch<FindSampleRange, RangeFinder>(job, job.sample_blocks, stream)));
  return Launch<CountSample, CountStorage>(job, job.sample_blocks, stream);
}

}  // namespace sortilege::sort
