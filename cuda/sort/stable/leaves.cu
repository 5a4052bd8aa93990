// The last pass of a sample sort: a block sorts a leaf, and writes its values and indices.
//
// A leaf spans so little that its entries are about evenly spread, as a rule. So they are counted
// into more bins than there are entries, and placed bin after bin. Each then finds its rank by
// looking at the few others in its bin. Where the bins are too crowded, zoom.cuh spreads them out.

#include "cuda/sort/stable/leaf_bins.cuh"
#include "cuda/sort/stable/regions.cuh"
#include "cuda/sort/stable/zoom.cuh"

namespace sortilege::sort::stable {
namespace {

struct Storage {
  union {
    alignas(16) uint64_t slots[kLeafCapacity];
    Zoom::Storage zoom;
  };
  uint16_t zoomed_bins[kLeafCapacity];  // Of the slots.
  LeafBins bins;
  WarpResults<kWarps> earlier;
  WarpResults<kWarps> counts;
  WarpResults<kWarps> squares;
};

class LeafSorter {
 public:
  __device__ explicit LeafSorter(const Job& job)
      : job_(job), storage_(DynamicShared<Storage>()), entries_(job) {}

  __device__ __forceinline__ void Run() {
    storage_.bins.Clear();
    AwaitPredecessor();
    AdmitSuccessor();
    const SampleScratch& scratch = job_.parts.sample;
    fill_ = scratch.leaf_fills[blockIdx.x];
    const uint32_t earlier = CountEarlier();
    LayRuler();
    if (const uint32_t overflows = Uniform(*scratch.overflows); overflows != 0) {
      return Report(job_, Detour(overflows));
    }
    fill_ = {Held(fill_.slots), Held(fill_.entries)};
    low_ = uint64_t{Held(HighWord(low_))} << 32 | Held(low_);
    scale_ = __uint_as_float(Held(__float_as_uint(scale_)));

    const LeafEntries own(LeafAt(job_, blockIdx.x), fill_.slots);
    if (threadIdx.x == kThreads - 1) Prefetch(blockIdx.x + job_.multiprocessors);
    storage_.earlier.Offer(earlier);
    __syncthreads();
    const auto on_ruler = [&](int, uint64_t entry) { return BinOf(entry); };
    own.Count(storage_.bins, on_ruler, DoNothing());
    if (Scan(0)) {
      Place(own, on_ruler, DoNothing());
      return Write(on_ruler);
    }

    Report(job_, Detour::kCrowdedLeaf);
    Zoom zoom(storage_.zoom, own, on_ruler);
    int round = 0;
    do {
      if (round == 1) Report(job_, Detour::kSecondZoom);
      zoom.TakeRound(round, fill_.entries, storage_.bins);
    } while (!Scan(++round));
    Place(
        own, [&](int i, uint64_t) { return zoom.BinOf(i); },
        [&](int i, uint32_t slot) { storage_.zoomed_bins[slot] = zoom.BinOf(i); });
    Write([&](int slot, uint64_t) { return storage_.zoomed_bins[slot]; });
  }

 private:
  // This thread's share of the entries in earlier regions, and in earlier leaves of this one.
  __device__ uint32_t CountEarlier() const {
    static_assert(kThreads == 2 * kMaxWays);
    const int region = blockIdx.x / job_.sample.leaves;
    const int leaf = region * job_.sample.leaves + threadIdx.x - kMaxWays;
    const bool is_region = threadIdx.x < kMaxWays;
    const Fill* fill = is_region ? job_.parts.sample.region_fills + threadIdx.x
                                 : job_.parts.sample.leaf_fills + leaf;
    return LoadOr(is_region ? threadIdx.x < region : leaf < blockIdx.x, &fill->entries, 0);
  }

  __device__ void Prefetch(int leaf) const {
    if (leaf >= gridDim.x) return;
    PrefetchIntoL2(LeafAt(job_, leaf),
                   LeafAt(job_, leaf) + job_.parts.sample.leaf_fills[leaf].slots);
  }

  // Across the leaf's splitters. Entries beyond those go to the bins at the ends.
  __device__ void LayRuler() {
    low_ = entries_.OfSample(blockIdx.x * kLeafSamples);
    scale_ = __fdividef(1, entries_.OfSample((blockIdx.x + 1) * kLeafSamples) - low_);
  }

  __device__ uint32_t BinOf(uint64_t entry) const {
    return BinAt(__saturatef(int64_t(entry - low_) * scale_), kBinSteps);
  }

  // Returns whether to rank within the bins as they are. If not, the scan goes to the zoom. The
  // limit rises with each round of that, so that there is a last one.
  __device__ __forceinline__ bool Scan(int rounds) const {
    constexpr uint32_t kMostComparisons = 32 * kMeanLeafKeys;
    __syncthreads();
    const LeafBins::Own counted = storage_.bins.own();
    uint32_t squares = 0;
#pragma unroll
    for (const uint32_t count : counted.counts) squares += count * count;
    storage_.counts.Offer(counted.Sum());
    storage_.squares.Offer(threadIdx.x < kThreadsWithEntries ? squares : 0);
    __syncthreads();
    const bool is_spread =
        storage_.squares.OverBlock() <= kMostComparisons + rounds * kMostComparisons / 4;
    (is_spread ? storage_.bins : storage_.zoom.starts)
        .Scan(counted, storage_.counts.Before(counted.Sum()));
    return is_spread;
  }

  // Calls placed(i, slot) for the thread's i-th entry.
  template <typename AnyBinOf, typename Placed>
  __device__ __forceinline__ void Place(const LeafEntries& own, AnyBinOf bin_of,
                                        Placed placed) const {
    __syncthreads();
    own.TakeSlots(storage_.bins, bin_of, [&](int i, uint32_t slot, uint64_t entry) {
      storage_.slots[slot] = entry;
      placed(i, slot);
    });
    __syncthreads();
  }

  // By pairs of slots. Those just before the bin hold lesser entries, and those just after it hold
  // greater ones or blanks.
  __device__ uint32_t RankOf(uint64_t entry, uint32_t bin) const {
    const uint32_t end = storage_.bins[bin];
    uint32_t rank = storage_.bins[bin - 1] / 2 * 2;
#pragma unroll 1
    for (uint32_t slot = rank; slot < end; slot += 2) {
      const auto others = *reinterpret_cast<const ulonglong2*>(&storage_.slots[slot]);
      rank += (others.x < entry) + (others.y < entry);
    }
    return rank;
  }

  // The entry in a slot has bin_of(slot, entry).
  template <typename AnyBinOf>
  __device__ __forceinline__ void Write(AnyBinOf bin_of) const {
    const uint32_t start = storage_.earlier.OverBlock();
    const auto* input = static_cast<const uint32_t*>(job_.source.elements);
    WriteOutput<uint32_t>(job_, start, [&](auto put) {
    // Each warp starts at the start of a sector.
#pragma unroll 1
      for (int slot = threadIdx.x - start % kWarpLanes; slot < int(fill_.entries);
           slot += kThreads) {
        if (slot < 0) continue;
        const uint64_t entry = storage_.slots[slot];
        const uint32_t rank = RankOf(entry, bin_of(slot, entry));
        const uint32_t index = entries_.IndexOf(entry);
        const uint32_t element = job_.order.BitsOf<uint32_t>(entries_.KeyOf(entry));
        put(rank, LoadOr(job_.order.IsTie<uint32_t>(element), input + index, element), index);
      }
    });
  }

  const Job& job_;
  Storage& storage_;
  const Entries entries_;
  Fill fill_;
  uint64_t low_;
  float scale_;
};

__global__ void __launch_bounds__(kThreads, 2) SortLeaves(const __grid_constant__ Job job) {
  LeafSorter(job).Run();
}

}  // namespace

cudaError_t LaunchLeaves(const Job& job, cudaStream_t stream) {
  return Launch<SortLeaves, Storage>(job, job.sample.regions * job.sample.leaves, stream);
}

}  // namespace sortilege::sort::stable
