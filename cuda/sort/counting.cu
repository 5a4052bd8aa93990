// Sorts a long row of 16-bit elements by counting each key, and then writing each as often.
//
// That reads and writes the row once. Counters for all the keys are too many for a block, so a pair
// of blocks reads the same elements, and each counts one half of the keys.

#include "cuda/common/cluster.cuh"
#include "cuda/common/integers.h"
#include "cuda/common/load.cuh"
#include "cuda/sort/digit_ends.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

constexpr int kHalfKeys = kShortKeys / 2;
constexpr int kCountingThreads = kPages / 2 * kWarpLanes;  // A warp for each page.

__device__ uint32_t* PageCounts(const Job& job) { return job.parts.key_counts + kShortKeys; }

__global__ void __launch_bounds__(kThreads) ClearCounts(const __grid_constant__ Job job) {
  AwaitPredecessor();
  AdmitSuccessor();
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < kShortKeys + kPages) job.parts.key_counts[i] = 0;
}

class KeyCounter {
 public:
  struct Storage {
    alignas(16) uint32_t counts[kHalfKeys + 1];  // The last is for the other half.
  };

  __device__ explicit KeyCounter(const Job& job)
      : job_(job),
        counts_(DynamicShared<Storage>().counts),
        first_key_(blockIdx.x % 2 * kHalfKeys) {}

  __device__ __forceinline__ void Run() {
#pragma unroll
    for (int i = 0; i < kHalfKeys / kVectorKeys; i += kCountingThreads) {
      reinterpret_cast<uint4*>(counts_)[i + threadIdx.x] = {};
    }
    __syncthreads();
    AwaitPredecessor();
    AdmitSuccessor();
    CountShare();
    __syncthreads();
    AddPageToTotals();
  }

 private:
  // Round numbers have the same low bits, and would all be in one bank. This swaps counters within
  // each 32, for both keys in a word, and is its own inverse.
  __device__ static uint32_t Shuffle(uint32_t keys) {
    constexpr int kBankBits = 5;
    return keys ^ ((keys >> kBankBits ^ keys >> 2 * kBankBits) & (kWarpLanes - 1) * kBothHalves);
  }

  __device__ uint32_t CountersOf(uint32_t pair) const {
    return __vminu2(Shuffle(job_.order.KeysOfPair(pair) ^ first_key_ * kBothHalves),
                    kHalfKeys * kBothHalves);
  }

  __device__ __forceinline__ void CountShare() {
    constexpr int kWidth = sizeof(uint4) / sizeof(uint16_t);
    constexpr int kBatch = 4;
    const auto* input = static_cast<const uint16_t*>(job_.input);
    const int head = -reinterpret_cast<uintptr_t>(input) / sizeof(uint16_t) % kWidth;
    const int vectors = (job_.length - head) / kWidth;
    const int thread = blockIdx.x / 2 * kCountingThreads + threadIdx.x;
    const int threads = gridDim.x / 2 * kCountingThreads;
    if (thread < job_.length - vectors * kWidth) {
      const int index = thread < head ? thread : thread + vectors * kWidth;
      atomicAdd(&counts_[uint16_t(CountersOf(input[index]))], 1);
    }

    const auto* aligned = reinterpret_cast<const uint4*>(input + head);
    uint4 batch[kBatch];
    const auto load = [&](int vector) {
      return LoadOr(vector < vectors, aligned + vector, uint4{});
    };
#pragma unroll
    for (int i = 0; i < kBatch; ++i) batch[i] = load(thread + i * threads);
#pragma unroll 1
    for (int first = thread; first < vectors; first += kBatch * threads) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const uint4 words = batch[i];
        batch[i] = load(first + (i + kBatch) * threads);
        if (first + i * threads >= vectors) break;
#pragma unroll
        for (const uint32_t pair : {words.x, words.y, words.z, words.w}) {
          const uint32_t counters = CountersOf(pair);
          atomicAdd(&counts_[uint16_t(counters)], 1);
          atomicAdd(&counts_[counters >> 16], 1);
        }
      }
    }
  }

  __device__ __forceinline__ void AddPageToTotals() {
    uint32_t sum = 0;
#pragma unroll 8
    for (int digit = Lane(); digit < kDigits; digit += kWarpLanes) {
      const uint32_t key = Warp() * kDigits + digit;
      const uint32_t count = counts_[Shuffle(key)];
      if (count != 0) atomicAdd(&job_.parts.key_counts[first_key_ + key], count);
      sum += count;
    }
    sum = WarpSum(sum);
    if (Lane() == 0 && sum != 0) atomicAdd(&PageCounts(job_)[first_key_ / kDigits + Warp()], sum);
  }

  const Job& job_;
  uint32_t* const counts_;
  const uint32_t first_key_;
};

__global__ void __launch_bounds__(kCountingThreads) CountKeys(const __grid_constant__ Job job) {
  KeyCounter(job).Run();
}

// Each page is cut into pieces, and each block writes one.
__global__ void __launch_bounds__(kThreads) WriteKeys(const __grid_constant__ Job job) {
  AwaitPredecessor();
  AdmitSuccessor();
  uint32_t page = 0;
  uint32_t start = 0;  // Of the page.
  uint32_t earlier_pieces = 0;
  uint32_t pieces = 0;
#pragma unroll
  for (int first = 0; first < kPages; first += kWarpLanes) {
    const uint32_t count = PageCounts(job)[first + Lane()];
    const uint32_t own_pieces = (count + job.fill_keys - 1) / job.fill_keys;
    const bool is_earlier = pieces + SumBefore(own_pieces) + own_pieces <= blockIdx.x;
    page += __popc(LanesWhere(is_earlier));
    start += WarpSum(is_earlier ? count : 0);
    earlier_pieces += WarpSum(is_earlier ? own_pieces : 0);
    pieces += WarpSum(own_pieces);
  }
  if (page == kPages) return;

  auto& ends = DynamicShared<DigitEnds>();
  ends.SumUp(DigitCounts::OwnOf(job.parts.key_counts + page * kDigits));
  const uint32_t first = (blockIdx.x - earlier_pieces) * job.fill_keys;
  ends.Fill(static_cast<uint16_t*>(job.output) + start, first,
            min(ends.EndOf(kDigits - 1) - first, job.fill_keys),
            [&](int digit) { return job.order.BitsOf<uint16_t>(page * kDigits + digit); });
}

}  // namespace

cudaError_t LaunchCounting(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR(
      (Launch<ClearCounts, char>(job, DivideUp(kShortKeys + kPages, kThreads), stream)));
  SORTILEGE_RETURN_IF_ERROR((Launch<CountKeys, KeyCounter::Storage>(job, 2 * job.counting_pairs,
                                                                    stream, kCountingThreads)));
  return Launch<WriteKeys, DigitEnds>(job, job.length / job.fill_keys + kPages, stream);
}

}  // namespace sortilege::sort
