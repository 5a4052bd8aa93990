// The entries of a sample sort, and the regions and leaves in which they lie.
//
// An entry is a key followed by its index, in 63 bits, with the index shifted up to fill its share.
// So entries are distinct, and ties need no care. A slot that holds none is *blank*.
#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "cuda/sort/stable/job.cuh"

namespace sortilege::sort::stable {

constexpr uint64_t kBlank = UINT64_MAX;

__device__ inline uint32_t HighWord(uint64_t entry) { return entry >> 32; }

// The compiler would otherwise compare both words.
__device__ inline bool IsBlank(uint64_t entry) { return int32_t(Afresh(HighWord(entry))) < 0; }

class Entries {
 public:
  __device__ explicit Entries(const Job& job)
      : job_(job), shift_(kIndexBits - cuda::std::bit_width(uint32_t(job.length - 1))) {}

  __device__ uint64_t Of(uint32_t element, uint32_t index) const {
    return uint64_t{job_.order.KeyOf<uint32_t>(element)} << kIndexBits | index << shift_;
  }
  __device__ uint64_t OfSample(int rank) const {
    const Pair pair = job_.parts.sample.samples[min(max(rank, 0), job_.sample.samples - 1)];
    return Of(pair.element, pair.index);
  }

  __device__ uint32_t KeyOf(uint64_t entry) const { return entry >> kIndexBits; }
  __device__ uint32_t IndexOf(uint64_t entry) const {
    return uint32_t(entry) % (1u << kIndexBits) >> shift_;
  }

 private:
  static constexpr int kIndexBits = 31;

  const Job& job_;
  const int shift_;
};

__device__ inline uint64_t* RegionAt(const Job& job, int region) {
  constexpr uintptr_t kSectorBytes = kSectorEntries * sizeof(uint64_t);
  const SamplePlan& plan = job.sample;
  auto* early =
      reinterpret_cast<uint64_t*>((uintptr_t(job.indices) + kSectorBytes - 1) & -kSectorBytes);
  return region < plan.early_regions
             ? early + region * plan.region_capacity
             : job.parts.sample.late_regions + (region - plan.early_regions) * plan.region_capacity;
}

__device__ inline uint64_t* LeafAt(const Job& job, int leaf) {
  return job.parts.sample.leaves + leaf * kLeafCapacity;
}

// Into a block's registers, with blanks past the end.
template <int kOwn>
__device__ __forceinline__ void LoadSlots(const uint64_t* slots, int count, uint64_t (&own)[kOwn]) {
  slots = Afresh(slots + threadIdx.x);
  const int left = count - threadIdx.x;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    own[i] = i * kThreads < left ? __ldcs(slots + i * kThreads) : kBlank;
  }
}

}  // namespace sortilege::sort::stable
