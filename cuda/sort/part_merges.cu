// Merges the sorted parts of each row in pairs.
//
// A block makes one *stretch* of a pair's result. It finds which keys of either part that takes,
// loads them, and merges them in shared memory, where each thread does the same for its own share.

#include <cub/block/block_merge_sort.cuh>
#include <cuda/std/functional>

#include "cuda/common/cluster.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

constexpr int kOwnKeys = 15;  // Odd, so that the threads' shares start in different banks.
constexpr int kStretchKeys = kThreads * kOwnKeys;

struct MergeJob : Job {
  int stretches;  // Of each pair.
};

class StretchMerger {
 public:
  struct Storage {
    uint32_t keys[kStretchKeys + 1];  // cub::SerialMerge reads one past the end.
    int from_left[2];                 // Before the stretch's start, and before its end.
  };

  __device__ explicit StretchMerger(const MergeJob& job)
      : job_(job),
        storage_(DynamicShared<Storage>()),
        pair_(PartsAt(job, blockIdx.x / job.stretches, 2)) {}

  __device__ __forceinline__ void Run() const {
    AwaitPredecessor();
    AdmitSuccessor();
    const int first = blockIdx.x % job_.stretches * kStretchKeys;
    const int count = min(kStretchKeys, pair_.count - first);
    if (count <= 0) return;  // A row's last pair can be a stretch shorter.

    // Find the keys, with a warp for each end of the stretch, and load them.
    if (const int end = UniformWarp(); end < 2) {
      const int from_left = CountFromLeft(first + end * count);
      if (Lane() == 0) storage_.from_left[end] = from_left;
    }
    __syncthreads();
    const int left_first = storage_.from_left[0];
    const int left_count = storage_.from_left[1] - left_first;
    Load(Left() + left_first, left_count, Right() + (first - left_first), count);
    __syncthreads();

    // Merge them, and store them.
    Merge(left_count);
    __syncthreads();
    uint32_t* output = static_cast<uint32_t*>(job_.output) + pair_.start + first;
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i) {
      const int place = i * kThreads + threadIdx.x;
      if (place < count) output[place] = job_.order.BitsOf(storage_.keys[place]);
    }
  }

 private:
  __device__ const uint32_t* Left() const {
    return static_cast<const uint32_t*>(job_.input) + pair_.start;
  }
  __device__ const uint32_t* Right() const { return Left() + job_.part_keys; }

  // For a warp. How many of the first `earlier` results come from the left part. A binary search
  // would wait for memory sixteen times, so each lane tries a place.
  __device__ int CountFromLeft(int earlier) const {
    int low = max(earlier - (pair_.count - job_.part_keys), 0);
    int high = min(earlier, job_.part_keys);
    while (low < high) {
      const int step = DivideUp(high - low, kWarpLanes);
      const int tried = low + Lane() * step;
      const int taken =
          __popc(LanesWhere(tried < high && job_.order.KeyOf(Left()[tried]) <=
                                                job_.order.KeyOf(Right()[earlier - 1 - tried])));
      high = min(high, low + taken * step);
      low = max(low, low + (taken - 1) * step + 1);
    }
    return low;
  }

  // The left keys, then the right ones, and then padding that comes after all else.
  __device__ __forceinline__ void Load(const uint32_t* left, int left_count, const uint32_t* right,
                                       int count) const {
    uint32_t elements[kOwnKeys];
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i) {
      const int place = min(i * kThreads + int(threadIdx.x), count - 1);
      elements[i] = place < left_count ? left[place] : right[place - left_count];
    }
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i) {
      const int place = i * kThreads + threadIdx.x;
      storage_.keys[place] = place < count ? job_.order.KeyOf(elements[i]) : UINT32_MAX;
    }
  }

  __device__ __forceinline__ void Merge(int left_count) const {
    const uint32_t* keys = storage_.keys;
    const int right_count = kStretchKeys - left_count;
    const int earlier = threadIdx.x * kOwnKeys;
    const cuda::std::less<uint32_t> less;
    const int from_left =
        cub::MergePath(keys, keys + left_count, left_count, right_count, earlier, less);
    const int from_right = earlier - from_left;
    uint32_t own[kOwnKeys];
    int unused[kOwnKeys];
    cub::SerialMerge(keys, from_left, left_count + from_right, left_count - from_left,
                     right_count - from_right, own, unused, less);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kOwnKeys; ++i) storage_.keys[earlier + i] = own[i];
  }

  const MergeJob& job_;
  Storage& storage_;
  const Parts pair_;
};

constexpr int kResidentBlocks = 4;

__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    MergeStretch(const __grid_constant__ MergeJob job) {
  StretchMerger(job).Run();
}

}  // namespace

cudaError_t LaunchPartMerges(const Job& job, cudaStream_t stream) {
  const MergeJob merges = {job, DivideUp(2 * job.part_keys, kStretchKeys)};
  return Launch<MergeStretch, StretchMerger::Storage>(
      merges, job.rows * job.row_parts / 2 * merges.stretches, stream);
}

}  // namespace sortilege::sort
