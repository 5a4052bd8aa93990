// Sorts as many keys as a block holds, at about the cost of one pass of a radix sort.
//
// The keys are counted into equal bins across their range, with one or two keys to a bin, and
// placed bin after bin. A few rounds of swaps then repair the order within the bins.
//
// Where a bin is crowded, the counts give a curve that spreads the keys evenly, and they are
// counted again along that. Where the repair still takes too long, a merge sort takes over.
#pragma once

#include <cstdint>

#include "cuda/common/bulk_store.cuh"
#include "cuda/common/reduce.cuh"
#include "cuda/sort/counters.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/merge.cuh"
#include "cuda/sort/repair.cuh"
#include "cuda/sort/ruler.cuh"

namespace sortilege::sort {

// What is left to do, once keys have their slots.
enum class Outlook {
  kNothing,  // There are no keys.
  kExact,    // Each bin has only equal keys.
  kEven,
  kCrowded,  // The repair may be long.
};

// Every method is for the whole block. A barrier has to come between two sorts.
template <typename Shape, typename Bits = uint32_t>
class BlockSort {
  static constexpr int kOwnKeys = Shape::kOwnKeys;
  static constexpr int kCellBins = 4;
  using Bins = Counters<Shape::kOwnBins>;
  using Keys = HeldKeys<Shape>;
  using Slots = KeyNotes<kOwnKeys>;

 public:
  // The less shared memory a block takes, the more L1 is left for a gather's loads in flight.
  struct Storage {
    WarpResults<kWarps> sums;
    RangeFinder range_finder;
    Repairer<kOwnKeys> repairer;
    typename Merger<kOwnKeys>::Storage merger;
    union {
      alignas(16) uint32_t slots[Shape::kSlots];
      struct {
        Bins bins;
        Curve<Shape::kOwnBins / kCellBins> curve;
      };
    };
  };

  __device__ BlockSort(const Job& job, Storage& storage) : job_(job), storage_(storage) {}

  // Leaves the elements in the slots from `first` on, for use after a barrier. Calls
  // meanwhile(outlook) once the keys have left their registers.
  template <typename Meanwhile = DoNothing>
  __device__ __forceinline__ void SortIntoSlots(const Keys& keys, int first,
                                                Meanwhile meanwhile = {}) {
    Slots slots;
    const Outlook outlook = FindSlots(keys, first, slots);
    const bool is_exact = outlook == Outlook::kExact;
    __syncthreads();
    if (is_exact) {
      keys.Visit(
          [&](int i, uint32_t key) { storage_.slots[slots[i]] = job_.order.BitsOf<Bits>(key); });
    } else {
      keys.Visit([&](int i, uint32_t key) { storage_.slots[slots[i]] = key; });
    }
    meanwhile(outlook);
    if (!is_exact) OrderWithinBins(first, first + keys.count());
  }

  // Into the job's 32-bit output. AwaitBulkStores has to precede the block's exit.
  template <typename Meanwhile = DoNothing>
  __device__ __forceinline__ void SortIntoOutput(const Keys& keys, uint32_t start,
                                                 Meanwhile meanwhile = {}) {
    // Each slot has the alignment of its place in the output.
    const int first =
        (reinterpret_cast<uintptr_t>(job_.output) / sizeof(uint32_t) + start) % kVectorKeys;
    SortIntoSlots(keys, first, meanwhile);
    ReleaseToBulkStore();
    __syncthreads();

    uint32_t* output = static_cast<uint32_t*>(job_.output) + int(start - first);
    const int end = first + keys.count();
    const int aligned_first = first == 0 ? 0 : kVectorKeys;
    const int aligned_end = max(end & -kVectorKeys, aligned_first);
    if (threadIdx.x == kThreads - 1 && aligned_first < aligned_end) {
      StartBulkStore(output + aligned_first, storage_.slots + aligned_first,
                     (aligned_end - aligned_first) * sizeof(uint32_t));
    }
    const int edge =
        (threadIdx.x < kVectorKeys ? aligned_first : aligned_end) + threadIdx.x - kVectorKeys;
    if (edge >= first && edge < end) output[edge] = storage_.slots[edge];
  }

 private:
  // Gives each key a slot in its bin.
  __device__ __forceinline__ Outlook FindSlots(const Keys& keys, int first, Slots& slots) {
    constexpr uint32_t kBinWidth = UINT32_MAX / Bins::kCount + 1;
    constexpr uint32_t kCrowded = 16;
    AwaitBulkStores();
    __syncthreads();
    storage_.bins.Clear();
    Ruler ruler = Ruler::Across(storage_.range_finder.OverBlock(keys.OwnRange()));
    const bool is_exact = ruler.step >= kBinWidth;
    // Where a key has several bins to itself, the lanes spread over them.
    if (is_exact) {
      ruler.intercept += (Lane() & (CopiesThatFit(ruler.step / kBinWidth) - 1)) * kBinWidth;
    }

    const auto along_ruler = [&](int, uint32_t key) { return PartOf(ruler(key), Bins::kCount); };
    typename Bins::Own own = Count(keys, along_ruler);
    uint32_t fullest = 0;
#pragma unroll
    for (const uint32_t count : own.counts) fullest = max(fullest, count);
    ruler.intercept = Afresh(ruler.intercept);
    if (!__syncthreads_or(!is_exact && fullest > kCrowded)) {
      TakeSlots(keys, along_ruler, own, first, slots);
      return is_exact ? Outlook::kExact : Outlook::kEven;
    }

    Report(job_, Detour::kCrowdedBin);
    FitCurve(own);
    storage_.bins.Clear();
    __syncthreads();
    const auto along_curve = [&](int, uint32_t key) {
      return PartOf(storage_.curve(ruler(key)), Bins::kCount);
    };
    own = Count(keys, along_curve);
    __syncthreads();
    ruler.intercept = Afresh(ruler.intercept);
    TakeSlots(keys, along_curve, own, first, slots);
    return Outlook::kCrowded;
  }

  // Returns the thread's own counts, and offers their sum. A barrier has to follow.
  template <typename BinOf>
  __device__ __forceinline__ typename Bins::Own Count(const Keys& keys, BinOf bin_of) {
    storage_.bins.Count(keys, bin_of);
    __syncthreads();
    const typename Bins::Own own = storage_.bins.own();
    storage_.sums.Offer(own.Sum());
    return own;
  }

  template <typename BinOf>
  __device__ __forceinline__ void TakeSlots(const Keys& keys, BinOf bin_of,
                                            const typename Bins::Own& own, int first,
                                            Slots& slots) {
    storage_.bins.Scan(own, first + storage_.sums.Before(own.Sum()));
    __syncthreads();
    slots.Clear();
    keys.InTwoSteps([&](int i, uint32_t key) { return storage_.bins.TakeSlot(bin_of(i, key)); },
                    [&](uint32_t slot, int i, uint32_t) { slots.Set(i, slot); });
  }

  __device__ __forceinline__ void FitCurve(const typename Bins::Own& own) {
    uint32_t cells[Shape::kOwnBins / kCellBins] = {};
#pragma unroll
    for (int i = 0; i < Shape::kOwnBins; ++i) cells[i / kCellBins] += own.counts[i];
    storage_.curve.Fit(cells, own.Sum(), storage_.sums);
  }

  // Also turns the keys back into elements.
  __device__ __forceinline__ void OrderWithinBins(int first, int end) {
    const int threads = uint32_t(end + kOwnKeys - 1) / kOwnKeys;
    if (threadIdx.x < first) storage_.slots[threadIdx.x] = 0;
    if (end + threadIdx.x < threads * kOwnKeys) storage_.slots[end + threadIdx.x] = UINT32_MAX;
    __syncthreads();

    OwnKeys<kOwnKeys> own;
    auto* shares = reinterpret_cast<OwnKeys<kOwnKeys>*>(storage_.slots);
    const bool has_keys = threadIdx.x < threads;
#pragma unroll
    for (uint32_t& key : own.keys) key = UINT32_MAX;
    if (has_keys) own = shares[threadIdx.x];
    if (!storage_.repairer.Run(own, __any_sync(kAllLanes, has_keys))) {
      Report(job_, Detour::kMergeSort);
      Merger<kOwnKeys>(storage_.merger, shares, threads).Run(own);
    }
    if (has_keys) {
#pragma unroll
      for (uint32_t& key : own.keys) key = job_.order.BitsOf<Bits>(key);
      shares[threadIdx.x] = own;
    }
  }

  const Job& job_;
  Storage& storage_;
};

}  // namespace sortilege::sort
