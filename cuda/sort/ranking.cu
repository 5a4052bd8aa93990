// Sorts one short row by comparing every pair of its keys, with the whole GPU.
//
// Each block reads the row, and finds where a few of its elements go. That takes about as long as
// one block does on the easiest data, and no longer on any other.

#include "cuda/common/cluster.cuh"
#include "cuda/common/integers.h"
#include "cuda/sort/entry.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

constexpr int kOwnKeys = kMaxRankedKeys / kThreads;
constexpr int kLeastShare = 8;  // Of the elements, for a block.
constexpr int kMostShare = 64;

static_assert(kMaxRankedKeys <= 1 << kPlaceBits);

template <typename Bits>
struct Storage {
  Entry<Bits> entries[kMostShare];
  uint32_t earlier[kWarps][kMostShare];  // In each warp's part of the row.
};

template <typename Bits>
__global__ void __launch_bounds__(kThreads) RankKeys(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<Storage<Bits>>();
  const auto* input = static_cast<const Bits*>(job.input);
  const int share = (job.length + gridDim.x - 1) / gridDim.x;
  const int first = blockIdx.x * share;
  const int count = min(share, job.length - first);
  AwaitPredecessor();
  AdmitSuccessor();

  // A thread has a part of the row to compare with, and may have one of the block's elements.
  const int index = min(first + int(threadIdx.x), job.length - 1);
  const Bits element = input[index];
  Entry<Bits> others[kOwnKeys];
#pragma unroll
  for (int i = 0; i < kOwnKeys; ++i) {
    const int other = i * kThreads + threadIdx.x;
    const uint32_t key = job.order.KeyOf<Bits>(input[min(other, job.length - 1)]);
    others[i] = other < job.length ? EntryOf<Bits>(key, other) : INFINITY;
  }
  if (threadIdx.x < kMostShare)
    storage.entries[threadIdx.x] = EntryOf<Bits>(job.order.KeyOf<Bits>(element), index);
  __syncthreads();

  // A few at a time, since the compiler will not move a load ahead of the store before it.
  constexpr int kAtOnce = 4;
#pragma unroll 1
  for (int start = 0; start < count; start += kAtOnce) {
    uint32_t in_warp[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const Entry<Bits> entry = storage.entries[start + i];
      float earlier = 0;
#pragma unroll
      for (const Entry<Bits> other : others) earlier += other < entry ? 1.0f : 0.0f;
      in_warp[i] = WarpSum(uint32_t(earlier));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (Lane() == 0) storage.earlier[Warp()][start + i] = in_warp[i];
    }
  }
  __syncthreads();

  if (int(threadIdx.x) >= count) return;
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
             ? Launch<RankKeys<uint16_t>, Storage<uint16_t>>(job, blocks, stream)
             : Launch<RankKeys<uint32_t>, Storage<uint32_t>>(job, blocks, stream);
}

}  // namespace sortilege::sort
