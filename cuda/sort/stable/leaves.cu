// The last pass of a sample sort: a block sorts a leaf, and writes its values and indices.
//
// A leaf spans so little that its entries are about evenly spread, as a rule. So they are counted
// into more bins than there are entries, and placed bin after bin. Each then finds its rank by
// looking at the few others in its bin. Where the bins are too crowded, a network takes over.

#include <cuda/std/functional>
#include <type_traits>

#include "cuda/sort/counters.cuh"
#include "cuda/sort/stable/network.cuh"
#include "cuda/sort/stable/regions.cuh"

namespace sortilege::sort::stable {
namespace {

constexpr int kOwn = kOwnLeafKeys;
constexpr int kOwnBins = 12;
using Bins = Counters<kOwnBins>;
constexpr int kFirstBlankBin = Bins::kCount - kWarpLanes;  // Bins for blanks save a branch.

struct Storage {
  union {
    uint64_t slots[kLeafCapacity];
    Network<uint64_t, kOwn>::Shelf shelves[kThreads];
    Network<double, kOwn>::Shelf shelves_of_doubles[kThreads];
  };
  Bins bins;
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
    if (Uniform(*scratch.has_overflowed) != 0) return Report(job_, Detour::kOverflow);
    fill_ = {Held(fill_.slots), Held(fill_.entries)};
    low_ = uint64_t{Held(HighWord(low_))} << 32 | Held(low_);
    scale_ = __uint_as_float(Held(__float_as_uint(scale_)));

    Own own;
    LoadSlots(LeafAt(job_, blockIdx.x), fill_.slots, own.keys);
    if (threadIdx.x == kThreads - 1) Prefetch(blockIdx.x + job_.multiprocessors);
    storage_.earlier.Offer(earlier);
    __syncthreads();
    const auto take_slot = [&](uint32_t bin) { return storage_.bins.TakeSlot(bin); };
    ForEachSlot(own, take_slot, DoNothing());
    __syncthreads();
    if (Scan()) {
      __syncthreads();
      ForEachSlot(own, take_slot,
                  [&](uint32_t slot, uint64_t entry) { storage_.slots[slot] = entry; });
      __syncthreads();
      Write([&](int slot) { return RankInBin(slot); });
    } else {
      Report(job_, Detour::kCrowdedLeaf);
      SortInNetwork();
    }
  }

 private:
  using Own = OwnKeys<kOwn, uint64_t>;

  struct Ranked {
    uint64_t entry;
    uint32_t rank;
  };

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

  // The first bin stays empty, so that each has one before it.
  __device__ uint32_t BinOf(uint64_t entry) const {
    constexpr float kIntegers = 0x1p23f;  // From here on, a float's last bit counts 1.
    const float fraction = __saturatef(int64_t(entry - low_) * scale_);
    return __float_as_uint(fmaf(fraction, kFirstBlankBin - 2, kIntegers + 1)) -
           __float_as_uint(kIntegers);
  }

  // Calls use(find(bin), entry) for each slot, and for a few blanks past the end.
  template <typename Find, typename Use>
  __device__ __forceinline__ void ForEachSlot(const Own& own, Find find, Use use) const {
    constexpr int kAtOnce = 2;
    const int left = fill_.slots - UniformWarp() * kWarpLanes;
    const uint32_t blank_bin = kFirstBlankBin + Lane();
#pragma unroll
    for (int first = 0; first < kOwn; first += kAtOnce) {
      if (first * kThreads >= left) break;
      uint32_t found[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t bin = Afresh(BinOf(own.keys[first + i]));
        found[i] = find(IsBlank(own.keys[first + i]) ? blank_bin : bin);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) use(found[i], own.keys[first + i]);
    }
  }

  // Returns whether ranking within the bins will take less time than a network.
  __device__ __forceinline__ bool Scan() {
    constexpr uint32_t kMostComparisons = 64 * kMeanLeafKeys;
    const Bins::Own counted = storage_.bins.own();
    uint32_t squares = 0;
#pragma unroll
    for (const uint32_t count : counted.counts) squares += count * count;
    storage_.counts.Offer(counted.Sum());
    storage_.squares.Offer(squares);
    __syncthreads();
    storage_.bins.Scan(counted, storage_.counts.Before(counted.Sum()));
    return storage_.squares.OverBlock() <= kMostComparisons;
  }

  __device__ Ranked RankInBin(int slot) const {
    const uint64_t entry = storage_.slots[slot];
    const uint32_t bin = BinOf(entry);
    const uint32_t end = storage_.bins[bin];
    uint32_t rank = storage_.bins[bin - 1];
#pragma unroll 1
    for (uint32_t other = rank; other < end; ++other) rank += storage_.slots[other] < entry;
    return {entry, rank};
  }

  // Doubles sort faster, and nearly every leaf spans so little that its entries fit one.
  __device__ __forceinline__ void SortInNetwork() const {
    constexpr uint64_t kBlankDouble = (uint64_t{1} << 52) - 1;
    // The high words that a split goes by may put an entry just below the splitter.
    const uint64_t base = low_ - (uint64_t{1} << 32);
    const int shift = entries_.spare_bits();
    bool fits = true;
#pragma unroll 4
    for (int slot = threadIdx.x; slot < fill_.slots; slot += kThreads) {
      const uint64_t entry = LeafAt(job_, blockIdx.x)[slot];
      fits &= IsBlank(entry) || (entry - base) >> shift < kBlankDouble;
    }
    if (Held(__syncthreads_and(fits))) {
      SortAs(
          storage_.shelves_of_doubles,
          [&](uint64_t entry) {
            return __longlong_as_double(IsBlank(entry) ? kBlankDouble : (entry - base) >> shift);
          },
          [&](double entry) { return base + (__double_as_longlong(entry) << shift); });
    } else {
      Report(job_, Detour::kWideLeaf);
      SortAs(storage_.shelves, cuda::std::identity(), cuda::std::identity());
    }
  }

  // The slots that are in use are read again, by as few threads as will hold them.
  template <typename Shelf, typename Encode, typename Decode>
  __device__ __forceinline__ void SortAs(Shelf* shelves, Encode encode, Decode decode) const {
    using Sorter = Network<std::remove_extent_t<decltype(Shelf::entries)>, kOwn>;
    const int team = Held(RoundUp(DivideUp(fill_.slots, kOwn), kWarpLanes));
    if (UniformWarp() * kWarpLanes >= team) return;
    typename Sorter::Own own;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t slot = i * team + threadIdx.x;
      own.keys[i] = encode(slot < fill_.slots ? LeafAt(job_, blockIdx.x)[slot] : uint64_t{kBlank});
    }
    const Sorter network(shelves, team, team);
    network.Sort(own);
    Write([&](uint32_t rank) { return Ranked{decode(network.At(0, rank)), rank}; }, team);
  }

  template <typename Find>
  __device__ __forceinline__ void Write(Find find, int threads = kThreads) const {
    const uint32_t start = storage_.earlier.OverBlock();
    const auto* input = static_cast<const uint32_t*>(job_.source.elements);
    WriteOutput<uint32_t>(job_, start, [&](auto put) {
    // Each warp starts at the start of a sector.
#pragma unroll 1
      for (int slot = threadIdx.x - start % kWarpLanes; slot < int(fill_.entries);
           slot += threads) {
        if (slot < 0) continue;
        const auto [entry, rank] = find(slot);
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
