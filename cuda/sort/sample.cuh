// A sample of the row, and its counts in the cells of a ruler across its range.
#pragma once

#include <cstdint>

#include "cuda/sort/counters.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/ruler.cuh"

namespace sortilege::sort {

// One block's share. Every method is for the whole block.
template <typename Shape>
class Sample {
 public:
  using Cells = Counters<Shape::kOwnCells>;

  __device__ __forceinline__ Sample(const Job& job, int share) : keys_(job.block_samples) {
    const auto* input = static_cast<const uint32_t*>(job.input);
    const uint32_t* aligned =
        input + -reinterpret_cast<uintptr_t>(input) / sizeof(uint32_t) % kVectorKeys;
    keys_.LoadVectors([&](int vector) {
      const uint32_t sample = share * job.block_samples + vector * kVectorKeys;
      return *reinterpret_cast<const uint4*>(aligned + SampledIndex(job, job.length, sample));
    });
    keys_.Convert(job.order);
  }

  __device__ const HeldKeys<Shape>& keys() const { return keys_; }

  __device__ __forceinline__ KeyRange Range(RangeFinder& finder) {
    return finder.OverBlock(keys_.OwnRange());
  }

  // Of all the shares, once sample.cu has found them.
  __device__ static KeyRange WholeRange(const Job& job, RangeFinder& finder) {
    KeyRange range;
    for (int i = threadIdx.x; i < job.sample_blocks; i += kThreads) {
      range = Union(range, job.parts.findings->ranges[i]);
    }
    return finder.OverBlock(range);
  }

  __device__ static Ruler RulerAcross(KeyRange range) {
    return Ruler::AlignedAcross<Cells::kCount>(range);
  }

  // Into cells that are clear.
  __device__ __forceinline__ void Count(Cells& cells, KeyRange whole_range) {
    const Ruler ruler = RulerAcross(whole_range);
    cells.Count(keys_, [&](int, uint32_t key) { return PartOf(ruler(key), Cells::kCount); });
    __syncthreads();
  }

 private:
  HeldKeys<Shape> keys_;
};

}  // namespace sortilege::sort
