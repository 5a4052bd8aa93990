// Spreads a leaf's entries over its bins again, where ties or clusters have crowded a few of them.
//
// A *round* gives each bin as many new ones as its entries deserve. A crowded bin gets a *lens*,
// which spreads its entries across those: one of them is the centre, and a sample of the others
// tells how far they reach. The order of the bins is kept whatever the sample finds.
#pragma once

#include <cstdint>

#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/stable/leaf_bins.cuh"

namespace sortilege::sort::stable {

class Zoom {
  static constexpr int kLeastCrowd = kLeafCapacity / kThreads;

  struct alignas(16) Lens {
    unsigned long long centre = 0;
    float scale = INFINITY;  // From a distance to a share of the bin.
  };

 public:
  struct Storage {
    LeafBins starts;        // The caller scans the counts into these before each round.
    Lens lenses[kThreads];  // By a bin's start, so that no two crowded ones share a lens.
  };

  template <typename AnyBinOf>
  __device__ __forceinline__ Zoom(Storage& storage, const LeafEntries& entries, AnyBinOf bin_of)
      : storage_(storage), entries_(entries) {
    bins_.Clear();
    entries_.Visit(bin_of, [&](int i, uint32_t bin, uint64_t) { bins_.Set(i, bin); });
  }

  // Of the thread's i-th entry.
  __device__ uint32_t BinOf(int i) const { return bins_[i]; }

  // Counts the leaf's `count` entries into their new bins.
  __device__ __forceinline__ void TakeRound(int round, int count, LeafBins& counters) {
    counters.own() = {};
    storage_.lenses[threadIdx.x] = {};
    __syncthreads();
    Focus(TakeSample(round));
    __syncthreads();
    const float step = __fdividef(kBinSteps, count);
    entries_.Count(
        counters, [&](int i, uint64_t entry) { return BinAt(PositionOf(entry, bins_[i]), step); },
        [&](int i, uint32_t bin) { bins_.Set(i, bin); });
  }

 private:
  struct Sample {
    uint64_t entry;
    uint32_t bin;
  };

  // One of the thread's own, which may be blank.
  __device__ __forceinline__ Sample TakeSample(int round) const {
    const int chosen = __umulhi(Scramble(round * kThreads + threadIdx.x), entries_.most());
    Sample sample = {kBlank, 0};
    entries_.Visit([](int, uint64_t) { return 0; },
                   [&](int i, uint32_t, uint64_t entry) {
                     // Given an `if` on `chosen` itself, the compiler indexes the entries in local
                     // memory.
                     const bool is_chosen = Afresh(chosen) == i;
                     const uint32_t bin = bins_[i];
                     sample = {is_chosen ? entry : sample.entry, is_chosen ? bin : sample.bin};
                   });
    return sample;
  }

  __device__ __forceinline__ void Focus(Sample sample) const {
    constexpr float kMargin = 1.25f;  // For entries beyond the farthest that is sampled.
    const uint32_t start = storage_.starts[sample.bin];
    const bool is_crowded =
        !IsBlank(sample.entry) && storage_.starts[sample.bin + 1] - start >= kLeastCrowd;
    Lens& lens = storage_.lenses[start / kLeastCrowd];
    if (is_crowded) atomicExch(&lens.centre, sample.entry);
    __syncthreads();
    if (!is_crowded) return;
    const float scale = __fdividef(0.5f / kMargin, fabsf(int64_t(sample.entry - lens.centre)));
    // Positive floats have the order of their bits.
    atomicMin(reinterpret_cast<uint32_t*>(&lens.scale), __float_as_uint(scale));
  }

  // About the entry's rank in the leaf. Another bin's lens still leaves it within its own bin.
  __device__ float PositionOf(uint64_t entry, uint32_t bin) const {
    const uint32_t start = storage_.starts[bin];
    const uint32_t last = storage_.starts[bin + 1] - 1;
    const Lens lens = storage_.lenses[start / kLeastCrowd];
    const float fraction = __saturatef(fmaf(int64_t(entry - lens.centre), lens.scale, 0.5f));
    return fmaf(fraction, last - start, start);
  }

  Storage& storage_;
  const LeafEntries& entries_;
  KeyNotes<kOwnLeafKeys> bins_;
};

}  // namespace sortilege::sort::stable
