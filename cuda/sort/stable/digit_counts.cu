// Counts the digits of each row, for all the passes of a radix sort at once.

#include "cuda/sort/counters.cuh"
#include "cuda/sort/stable/job.cuh"
#include "cuda/sort/stable/key_row.cuh"
#include "cuda/sort/stable/tile.cuh"

namespace sortilege::sort::stable {
namespace {

template <typename Bits>
using Counts = Counters<sizeof(Bits) * kRadix / kThreads>;

template <typename Bits>
__global__ void __launch_bounds__(kThreads, 2) CountDigits(const __grid_constant__ Job job) {
  auto& counts = DynamicShared<Counts<Bits>>();
  const Part chunk(job, job.radix.chunks, blockIdx.x);
  counts.Clear();
  __syncthreads();
  AwaitPredecessor();
  AdmitSuccessor();
  if (IsCalledOff(job)) return;
  const auto count = [&](uint32_t key) {
#pragma unroll
    for (int pass = 0; pass < sizeof(Bits); ++pass) {
      atomicAdd(&counts[pass * kRadix + uint8_t(key >> pass * kRadixBits)], 1);
    }
  };
  if (job.source.pairs) {
    constexpr int kOwn = 8;
    for (int first = 0; first < chunk.count; first += kThreads * kOwn) {
      const Tile<kOwn> tile(chunk.count - first);
      uint2 pairs[kOwn];
      tile.Load(reinterpret_cast<const uint2*>(job.source.pairs) + chunk.start + first, pairs);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        if (tile.Has(i)) count(job.order.KeyOf<Bits>(pairs[i].x));
      }
    }
  } else {
    KeyRow<Bits>(chunk.ElementsIn<Bits>(job.source), chunk.count, job.order).ForEachKey(count);
  }
  __syncthreads();
  counts.AddTo(job.parts.radix.digit_counts[size_t{chunk.row} * sizeof(Bits)]);
}

}  // namespace

cudaError_t LaunchDigitCounts(const Job& job, cudaStream_t stream) {
  return WithBits(job, [&](auto bits) {
    using Bits = decltype(bits);
    return Launch<CountDigits<Bits>, Counts<Bits>>(job, job.rows * job.radix.chunks.count, stream);
  });
}

}  // namespace sortilege::sort::stable
