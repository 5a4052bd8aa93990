// Takes a sample that is too large for each block to take by itself. One launch finds its range,
// and the next reads it again, from L2, to count it.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/sample.cuh"

namespace sortilege::sort {
namespace {

using Cells = Sample<Large>::Cells;

static_assert(Twin::kOwnCells == Large::kOwnCells && Wide::kOwnCells == Large::kOwnCells,
              "Tiles of all three shapes use these counts");
static_assert(Cells::kCount <= Wide::kMaxBuckets, "One loop clears the cells and the buckets");

struct CountStorage {
  Cells cells;
  RangeFinder range_finder;
};

__global__ void __launch_bounds__(kThreads) FindSampleRange(const __grid_constant__ Job job) {
  AwaitPredecessor();
  AdmitSuccessor();
  Findings& findings = *job.parts.findings;
  for (int i = blockIdx.x * kThreads + threadIdx.x; i < Wide::kMaxBuckets;
       i += gridDim.x * kThreads) {
    findings.buckets[i] = {};
    if (i < Cells::kCount) findings.cell_counts[i] = 0;
  }
  const KeyRange range = Sample<Large>(job, blockIdx.x).Range(DynamicShared<RangeFinder>());
  if (threadIdx.x == 0) findings.ranges[blockIdx.x] = range;
}

__global__ void __launch_bounds__(kThreads) CountSample(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<CountStorage>();
  storage.cells.Clear();
  AwaitPredecessor();
  AdmitSuccessor();
  Sample<Large> sample(job, blockIdx.x);
  sample.Count(storage.cells, sample.WholeRange(job, storage.range_finder));
  storage.cells.AddTo(job.parts.findings->cell_counts);
}

}  // namespace

cudaError_t LaunchSample(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR((Launch<FindSampleRange, RangeFinder>(job, job.sample_blocks, stream)));
  return Launch<CountSample, CountStorage>(job, job.sample_blocks, stream);
}

}  // namespace sortilege::sort
