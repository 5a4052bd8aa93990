// The bins into which a block counts a leaf's entries, and the entries in its registers.
#pragma once

#include <cstdint>

#include "cuda/sort/counters.cuh"
#include "cuda/sort/stable/regions.cuh"

namespace sortilege::sort::stable {

constexpr int kOwnLeafBins = 12;
using LeafBins = Counters<kOwnLeafBins>;

// The first bin stays empty, so that each has one before it. The last ones are for blanks, which
// saves a branch.
constexpr int kThreadsWithEntries = (LeafBins::kCount - kWarpLanes) / kOwnLeafBins;
constexpr int kFirstBlankBin = kThreadsWithEntries * kOwnLeafBins;
constexpr float kBinSteps = kFirstBlankBin - 2;

// For a position from 0 to `end`, where step = kBinSteps / end.
__device__ inline uint32_t BinAt(float position, float step) {
  constexpr float kIntegers = 0x1p23f;  // From here on, a float's last bit counts 1.
  return __float_as_uint(fmaf(position, step, kIntegers + 1)) - __float_as_uint(kIntegers);
}

// Its methods also visit a few blanks past the end. Where they pass `i`, that numbers the thread's
// slots. An entry's bin is bin_of(i, entry), unless it is blank.
class LeafEntries {
 public:
  __device__ __forceinline__ LeafEntries(const uint64_t* slots, int count) : count_(count) {
    LoadSlots(slots, count, entries_);
  }

  // The most slots that a thread has.
  __device__ uint32_t most() const { return uint32_t(count_ + kThreads - 1) / kThreads; }

  // Calls use(i, bin, entry).
  template <typename BinOf, typename Use>
  __device__ __forceinline__ void Visit(BinOf bin_of, Use use) const {
    InTwoSteps(bin_of, [](uint32_t bin) { return bin; }, use);
  }

  // Calls counted(i, bin).
  template <typename BinOf, typename Counted>
  __device__ __forceinline__ void Count(LeafBins& bins, BinOf bin_of, Counted counted) const {
    Visit(bin_of, [&](int i, uint32_t bin, uint64_t) {
      counted(i, bin);
      atomicAdd(&bins[bin], 1);
    });
  }

  // Calls use(i, slot, entry).
  template <typename BinOf, typename Use>
  __device__ __forceinline__ void TakeSlots(LeafBins& bins, BinOf bin_of, Use use) const {
    InTwoSteps(bin_of, [&](uint32_t bin) { return bins.TakeSlot(bin); }, use);
  }

 private:
  // A few go through each step at once, so that their accesses to shared memory overlap.
  template <typename BinOf, typename Take, typename Use>
  __device__ __forceinline__ void InTwoSteps(BinOf bin_of, Take take, Use use) const {
    constexpr int kAtOnce = 2;
    const int left = count_ - UniformWarp() * kWarpLanes;
    const uint32_t blank_bin = kFirstBlankBin + Lane();
#pragma unroll
    for (int first = 0; first < kOwnLeafKeys; first += kAtOnce) {
      if (first * kThreads >= left) break;
      uint32_t taken[kAtOnce];
#pragma unroll
      for (int i = first; i < first + kAtOnce; ++i) {
        const uint32_t bin = Afresh(bin_of(i, entries_[i]));
        taken[i - first] = take(IsBlank(entries_[i]) ? blank_bin : bin);
      }
#pragma unroll
      for (int i = first; i < first + kAtOnce; ++i) use(i, taken[i - first], entries_[i]);
    }
  }

  const int count_;
  uint64_t entries_[kOwnLeafKeys];
};

}  // namespace sortilege::sort::stable
