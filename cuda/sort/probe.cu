// Tells whether a row is even enough for the wide shape, by sending its sample to the buckets.
//
// That shape's runs are so short that a split, which gathers them twice more, would be slower than
// a radix sort. So a row that needs many splits takes long buckets from the start. A bucket that
// overflows with a narrow range of keys needs none: it is counted and filled in.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/bucket_finder.cuh"
#include "cuda/sort/digits.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/sample.cuh"

namespace sortilege::sort {
namespace {

struct SurveyStorage {
  BucketSample buckets[Wide::kMaxBuckets];
  BucketFinder<Wide>::Storage finder;
};

// Into a bucket's sample that other threads add to as well.
__device__ void Add(BucketSample& total, const BucketSample& part) {
  atomicAdd(&total.count, part.count);
  atomicMax(&total.inverted_low, part.inverted_low);
  atomicMax(&total.high, part.high);
}

__global__ void __launch_bounds__(kThreads) SurveyBuckets(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<SurveyStorage>();
  for (int bucket = threadIdx.x; bucket < job.buckets; bucket += kThreads) {
    storage.buckets[bucket] = {};
  }
  BucketFinder<Wide> bucket_of(job, storage.finder);
  AwaitPredecessor();
  AdmitSuccessor();
  bucket_of.TakeSample();
  bucket_of.FitCurve();
  __syncthreads();
  Sample<Wide>(job, blockIdx.x).keys().Visit([&](int, uint32_t key) {
    Add(storage.buckets[bucket_of(key)], {1, ~key, key});
  });
  __syncthreads();
  for (int bucket = threadIdx.x; bucket < job.buckets; bucket += kThreads) {
    const BucketSample own = storage.buckets[bucket];
    if (own.count != 0) Add(job.parts.findings->buckets[bucket], own);
  }
}

__global__ void __launch_bounds__(kThreads) JudgeBuckets(const __grid_constant__ Job job) {
  // With more of the keys to split, the stand-in is faster as a rule.
  constexpr float kMostSplit = 0.1f;
  // For each tile that it gathers from, a fill costs as much as a split of this share of a bucket,
  // however many keys it has. But with this many buckets' worth of them, a long bucket would be
  // filled in too, and sooner.
  constexpr float kFillCost = 0.14f / Wide::kSectionTiles;
  constexpr float kLongFill = 32;
  AwaitPredecessor();
  AdmitSuccessor();
  const float samples = CountSamples(job);
  const float most_that_fit = __fdividef(samples * Wide::kCapacity, job.length);
  const float fill_cost = kFillCost * job.tiles * most_that_fit;
  uint32_t split = 0;
#pragma unroll
  for (int first = 0; first < Wide::kMaxBuckets; first += kThreads) {
    const auto [count, inverted_low, high] = job.parts.findings->buckets[first + threadIdx.x];
    if (count <= most_that_fit) continue;
    const bool is_fill = Digits({~inverted_low, high}).AreKeys();
    split += is_fill && count < kLongFill * most_that_fit ? fill_cost : count;
  }
  auto& sums = DynamicShared<WarpResults<kWarps>>();
  sums.Offer(split);
  __syncthreads();
  const bool is_even = sums.OverBlock() <= kMostSplit * samples;
  if (threadIdx.x == 0) job.parts.findings->is_even = is_even;
  if (!is_even) Report(job, Detour::kStandIn);
}

}  // namespace

cudaError_t LaunchProbe(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR((Launch<SurveyBuckets, SurveyStorage>(job, job.sample_blocks, stream)));
  return Launch<JudgeBuckets, WarpResults<kWarps>>(job, 1, stream);
}

}  // namespace sortilege::sort
