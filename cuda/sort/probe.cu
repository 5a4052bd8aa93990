// Tells whether a row is even enough for the wide shape, by sending its sample to the buckets.
//
// That shape's runs are so short that an overflow, which gathers them twice more, would be slower
// than a radix sort. So a row with much overflow takes long buckets from the start.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/bucket_finder.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/sample.cuh"

namespace sortilege::sort {
namespace {

using BucketCounts = Counters<Wide::kOwnCounters>;

struct CountStorage {
  BucketCounts counts;
  BucketFinder<Wide>::Storage finder;
};

__global__ void __launch_bounds__(kThreads) CountBuckets(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<CountStorage>();
  storage.counts.Clear();
  BucketFinder<Wide> bucket_of(job, storage.finder);
  AwaitPredecessor();
  AdmitSuccessor();
  bucket_of.TakeSample();
  bucket_of.FitCurve();
  __syncthreads();
  const Sample<Wide> sample(job, blockIdx.x);
  storage.counts.Count(sample.keys(), [&](int, uint32_t key) { return bucket_of(key); });
  __syncthreads();
  storage.counts.AddTo(job.parts.findings->bucket_counts);
}

__global__ void __launch_bounds__(kThreads) JudgeBuckets(const __grid_constant__ Job job) {
  constexpr float kMostOverflow =
      0.1f;  // Of the keys. With more, the stand-in is faster as a rule.
  AwaitPredecessor();
  AdmitSuccessor();
  const float samples = CountSamples(job);
  const float most_that_fit = __fdividef(samples * Wide::kCapacity, job.length);
  uint32_t overflowing = 0;
#pragma unroll
  for (const uint32_t count : BucketCounts::OwnOf(job.parts.findings->bucket_counts).counts) {
    if (count > most_that_fit) overflowing += count;
  }
  auto& sums = DynamicShared<WarpResults<kWarps>>();
  sums.Offer(overflowing);
  __syncthreads();
  const bool is_even = sums.OverBlock() <= kMostOverflow * samples;
  if (threadIdx.x == 0) job.parts.findings->is_even = is_even;
  if (!is_even) Report(job, Detour::kStandIn);
}

}  // namespace

cudaError_t LaunchProbe(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR((Launch<CountBuckets, CountStorage>(job, job.sample_blocks, stream)));
  return Launch<JudgeBuckets, WarpResults<kWarps>>(job, 1, stream);
}

}  // namespace sortilege::sort
