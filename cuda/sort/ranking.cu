// Sorts one short row by comparing every pair of its keys, with the whole GPU.
//
// Each block reads the row, and finds where a few of its elements go. That takes no longer than one
// block does on the easiest data, and the same time on any other.

#include "cuda/common/cluster.cuh"
#include "cuda/common/integers.h"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

constexpr int kOwnKeys = kMaxRankedKeys / kThreads;
constexpr int kLeastShare = 8;  // Of the elements, for a block.
constexpr int kMostShare = 64;

struct Storage {
  double entries[kMostShare];
  uint32_t earlier[kWarps][kMostShare];  // In each warp's part of the row.
};

// A key, and its index to break ties. These order as doubles do, which take one instruction to
// compare.
__device__ double EntryOf(uint32_t key, int index) {
  return __longlong_as_double(uint64_t{key} << 16 | index);
}

template <typename Bits>
__global__ void __launch_bounds__(kThreads) RankKeys(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<Storage>();
  const auto* input = static_cast<const Bits*>(job.input);
  const int share = (job.length + gridDim.x - 1) / gridDim.x;
  const int first = blockIdx.x * share;
  const int count = min(share, job.length - first);
  AwaitPredecessor();
  AdmitSuccessor();

  // A thread has a part of the row to compare with, and may have one of the block's elements.
  const int index = min(first + int(threadIdx.x), job.length - 1);
  const Bits element = input[index];
  double others[kOwnKeys];
#pragma unroll
  for (int i = 0; i < kOwnKeys; ++i) {
    const int other = i * kThreads + threadIdx.x;
    const uint32_t key = job.order.KeyOf<Bits>(input[min(other, job.length - 1)]);
    others[i] = other < job.length ? EntryOf(key, other) : INFINITY;
  }
  const bool has_element = int(threadIdx.x) < count;
  if (has_element) storage.entries[threadIdx.x] = EntryOf(job.order.KeyOf<Bits>(element), index);
  __syncthreads();

#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const double entry = storage.entries[i];
    uint32_t earlier = 0;
#pragma unroll
    for (const double other : others) {
      if (other < entry) ++earlier;
    }
    earlier = WarpSum(earlier);
    if (Lane() == 0) storage.earlier[Warp()][i] = earlier;
  }
  __syncthreads();

  if (!has_element) return;
  uint32_t rank = 0;
#pragma unroll
  for (const auto& earlier : storage.earlier) rank += earlier[threadIdx.x];
  static_cast<Bits*>(job.output)[rank] = element;
}

}  // namespace

cudaError_t LaunchRanking(const Job& job, cudaStream_t stream) {
  const int share = std::clamp(DivideUp(job.length, job.multiprocessors), kLeastShare, kMostShare);
  const int blocks = DivideUp(job.length, share);
  return ElementBytes(job.dtype) == sizeof(uint16_t)
             ? Launch<RankKeys<uint16_t>, Storage>(job, blocks, stream)
             : Launch<RankKeys<uint32_t>, Storage>(job, blocks, stream);
}

}  // namespace sortilege::sort
