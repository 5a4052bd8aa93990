// The first two passes of a sample sort: one splits a row into regions, and the next each region
// into leaves. Both go by the sorted sample, so the *ways* are about equal on any data.
//
// A block groups a tile by way in shared memory, and reserves room for each run with an atomic. The
// order within a way is left to chance, since leaves.cu sorts by index too. Blanks pad each run to
// whole sectors: a part of one takes longer to write than a whole one.

#include <cuda/std/utility>

#include "cuda/common/bulk_store.cuh"
#include "cuda/common/reduce.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/stable/regions.cuh"
#include "cuda/sort/stable/tile.cuh"

namespace sortilege::sort::stable {
namespace {

constexpr int kOwn = kManyTileKeys;
constexpr int kTileKeys = kThreads * kOwn;

// Lanes that take slots from one counter wait for each other, so each way has several.
constexpr int kCopies = 8;

struct alignas(16) WayCounters {
  uint32_t copies[kCopies];
};

struct Storage {
  alignas(16) uint64_t slots[kTileKeys + kMaxWays * (kSectorEntries - 1)];
  WayCounters counters[kMaxWays + 1];  // The last is for blanks, which saves a branch.
  // The splitters, as a binary tree whose root is at 1.
  uint64_t tree[kMaxWays];
  uint32_t high_words[kMaxWays];
  WarpResults<kWarps> sums;
};

__host__ __device__ int TilesOfRegion(const Job& job) {
  return DivideUp(job.sample.region_capacity, kTileKeys);
}

template <bool kIsFirst>
class TileSplitter {
 public:
  __device__ explicit TileSplitter(const Job& job)
      : job_(job),
        storage_(DynamicShared<Storage>()),
        region_(RegionOf(blockIdx.x)),
        ways_(kIsFirst ? job.sample.regions : job.sample.leaves),
        depth_(cuda::std::bit_width(uint32_t(ways_ - 1))) {}

  __device__ __forceinline__ void Run() {
    if (threadIdx.x <= kMaxWays) storage_.counters[threadIdx.x] = {};
    AwaitPredecessor();
    AdmitSuccessor();
    const Span tile = TileOf(blockIdx.x);
    if (threadIdx.x == kThreads - 1) Prefetch(blockIdx.x + job_.multiprocessors);
    if (Uniform(tile.count) == 0) return;
    const bool has_ties = PlantTree([&] { Load(tile); });
    if (has_ties) {
      Report(job_, Detour::kSplitWithinTies);
      Count(storage_.tree, [](uint64_t entry) { return entry; });
    } else {
      Count(storage_.high_words, HighWord);
    }
    __syncthreads();
    const Span run = Scan();
    const uint32_t start = Reserve(run);
    __syncthreads();
    Place();
    ReleaseToBulkStore();
    __syncthreads();
    Store(run, start);
  }

 private:
  __device__ int RegionOf(int block) const { return kIsFirst ? 0 : block / TilesOfRegion(job_); }

  // In the row, or in its region.
  __device__ Span TileOf(int block) const {
    const int first = (kIsFirst ? block : block % TilesOfRegion(job_)) * kTileKeys;
    const int end = kIsFirst ? job_.length
                             : min(job_.parts.sample.region_fills[RegionOf(block)].slots,
                                   job_.sample.region_capacity);
    return {uint32_t(first), uint32_t(min(max(end - first, 0), kTileKeys))};
  }

  __device__ auto* InputOf(int block, Span tile) const {
    if constexpr (kIsFirst) {
      return static_cast<const uint32_t*>(job_.source.elements) + tile.start;
    } else {
      return RegionAt(job_, RegionOf(block)) + tile.start;
    }
  }

  __device__ void Prefetch(int block) const {
    if (block >= gridDim.x) return;
    const Span tile = TileOf(block);
    PrefetchIntoL2(InputOf(block, tile), InputOf(block, tile) + tile.count);
  }

  __device__ __forceinline__ void Load(Span tile) {
    if constexpr (kIsFirst) {
      const Tile<kOwn> own(tile.count);
      uint32_t elements[kOwn];
      own.Load(InputOf(blockIdx.x, tile), elements);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        entries_[i] =
            own.Has(i) ? Entries(job_).Of(elements[i], tile.start + own.PlaceOf(i)) : kBlank;
      }
    } else {
      LoadSlots(InputOf(blockIdx.x, tile), tile.count, entries_);
    }
  }

  // Returns whether a splitter's high word is common. If none is, those are enough to go by. Each
  // block with the same splitters has the same answer.
  template <typename Meanwhile>
  __device__ __forceinline__ bool PlantTree(Meanwhile meanwhile) {
    constexpr int kCommon = 2;  // Samples, after the splitter.
    const int node = max(threadIdx.x, 1);
    const int level = 31 - __clz(node);
    const bool is_node = level < depth_;
    const int way = (2 * (node - (1 << level)) + 1) << max(depth_ - 1 - level, 0);
    const int rank = (kIsFirst ? way * job_.sample.leaves : region_ * ways_ + way) * kLeafSamples;
    uint64_t splitter = INT64_MAX;
    uint64_t later = kBlank;
    if (is_node && way < ways_) {
      splitter = Entries(job_).OfSample(rank);
      later = Entries(job_).OfSample(rank + kCommon);
    }
    meanwhile();
    if (is_node && threadIdx.x != 0) {
      storage_.tree[node] = splitter;
      storage_.high_words[node] = HighWord(splitter);
    }
    return __syncthreads_or(HighWord(splitter) == HighWord(later));
  }

  __device__ uint32_t& Counter(uint32_t way) const {
    return storage_.counters[way].copies[threadIdx.x % kCopies];
  }

  // Finds each entry's way, and counts it there.
  template <typename Word, typename WordOf>
  __device__ __forceinline__ void Count(const Word* tree, WordOf word_of) {
    constexpr int kAtOnce = 8;
#pragma unroll
    for (int first = 0; first < kOwn; first += kAtOnce) {
      const uint64_t* entries = entries_ + first;
      uint32_t offsets[kAtOnce];  // Of nodes, in bytes.
#pragma unroll
      for (uint32_t& offset : offsets) offset = sizeof(Word);
#pragma unroll 1
      for (int level = 0; level < depth_; ++level) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const Word splitter =
              *reinterpret_cast<const Word*>(reinterpret_cast<const char*>(tree) + offsets[i]);
          offsets[i] = 2 * offsets[i] + (word_of(entries[i]) > splitter ? sizeof(Word) : 0);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t way =
            IsBlank(entries[i]) ? kMaxWays : offsets[i] / sizeof(Word) - (1 << depth_);
        own_ways_.Set(first + i, way);
        atomicAdd(&Counter(way), 1);
      }
    }
  }

  __device__ static uint32_t Padded(uint32_t count) {
    return (count + kSectorEntries - 1) / kSectorEntries * kSectorEntries;
  }

  // The first threads each look after a way. Returns its entries' slots.
  __device__ __forceinline__ Span Scan() {
    const bool has_way = threadIdx.x < ways_;
    WayCounters own = has_way ? storage_.counters[threadIdx.x] : WayCounters{};
    uint32_t count = 0;
#pragma unroll
    for (uint32_t& copy : own.copies) count += cuda::std::exchange(copy, count);
    storage_.sums.Offer(Padded(count));
    __syncthreads();
    const uint32_t start = storage_.sums.Before(Padded(count));
#pragma unroll
    for (uint32_t& copy : own.copies) copy += start;
    if (has_way) storage_.counters[threadIdx.x] = own;
#pragma unroll
    for (int i = 0; i < kSectorEntries - 1; ++i) {
      if (count + i < Padded(count)) storage_.slots[start + count + i] = kBlank;
    }
    return {start, count};
  }

  __device__ int Way() const { return region_ * ways_ + threadIdx.x; }

  // Returns where the run starts in its way.
  __device__ uint32_t Reserve(Span run) const {
    if (run.count == 0) return 0;
    Fill* fills = kIsFirst ? job_.parts.sample.region_fills : job_.parts.sample.leaf_fills;
    return atomicAdd(reinterpret_cast<unsigned long long*>(fills + Way()),
                     uint64_t{run.count} << 32 | Padded(run.count));
  }

  __device__ __forceinline__ void Place() {
    constexpr int kAtOnce = 4;
#pragma unroll
    for (int first = 0; first < kOwn; first += kAtOnce) {
      uint32_t slots[kAtOnce];
#pragma unroll
      for (int i = first; i < first + kAtOnce; ++i) {
        slots[i - first] = atomicAdd(&Counter(own_ways_[i]), 1);
      }
#pragma unroll
      for (int i = first; i < first + kAtOnce; ++i) {
        if (!IsBlank(entries_[i])) storage_.slots[slots[i - first]] = entries_[i];
      }
    }
  }

  __device__ void Store(Span run, uint32_t start) const {
    if (run.count == 0) return;
    if (start + Padded(run.count) > (kIsFirst ? job_.sample.region_capacity : kLeafCapacity)) {
      constexpr Detour kOverflow = kIsFirst ? Detour::kRegionOverflow : Detour::kLeafOverflow;
      atomicOr(job_.parts.sample.overflows, uint32_t(kOverflow));
      return;
    }
    StartBulkStore((kIsFirst ? RegionAt(job_, Way()) : LeafAt(job_, Way())) + start,
                   storage_.slots + run.start, Padded(run.count) * sizeof(uint64_t));
    AwaitBulkStores();
  }

  const Job& job_;
  Storage& storage_;
  const int region_;
  const int ways_;
  const int depth_;
  uint64_t entries_[kOwn];
  KeyNotes<kOwn> own_ways_;
};

template <bool kIsFirst>
__global__ void __launch_bounds__(kThreads, 2) SplitTiles(const __grid_constant__ Job job) {
  TileSplitter<kIsFirst>(job).Run();
}

}  // namespace

cudaError_t LaunchSplits(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR(
      (Launch<SplitTiles<true>, Storage>(job, DivideUp(job.length, kTileKeys), stream)));
  return Launch<SplitTiles<false>, Storage>(job, job.sample.regions * TilesOfRegion(job), stream);
}

}  // namespace sortilege::sort::stable
