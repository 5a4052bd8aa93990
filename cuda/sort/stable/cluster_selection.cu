// Finds and sorts the first few of each row in one launch, which as a rule reads the row once.
//
// A cluster scans the row, bounds its last kept key, and gathers what reaches the bound, all as
// the sampler does. Its leader then sorts those candidates in a network.

#include <cuda/std/bit>
#include <type_traits>

#include "cuda/select/bound.cuh"
#include "cuda/select/gather.cuh"
#include "cuda/select/launch.cuh"
#include "cuda/sort/stable/job.cuh"
#include "cuda/sort/stable/key_row.cuh"
#include "cuda/sort/stable/network.cuh"

namespace sortilege::sort::stable {
namespace {

template <typename Bits, int kBlocks>
class RowSelector {
  static constexpr int kOwn = kFewNetworkKeys;
  static constexpr int kDoubleBits = 52;  // See own_keys.cuh.
  using Row = KeyRow<Bits, kBlocks>;
  using Shelf = typename Network<double, kOwn>::Shelf;

 public:
  struct Storage {
    typename Exchange<kBlocks>::Storage exchange;
    select::BoundStorage<kBlocks> bound;
    select::GatherCounters counters;
    union {
      select::ChunkMaxima chunks;
      Shelf shelves[select::kMaxCandidates / kOwn];
    };
    union {
      select::BoundBins bins;
      select::GatherStorage<kBlocks> gather;
    };
  };

  __device__ explicit RowSelector(const RowsJob& job)
      : job_(job),
        storage_(DynamicShared<Storage>()),
        row_(static_cast<const Bits*>(job.source.elements) +
                 InputOffset<uint32_t>(job, RowNumber(), 0),
             job.length, job.order) {}

  __device__ __forceinline__ void Run() {
    row_.Prefetch(select::kScanSteps);
    storage_.bound.Open();
    if (threadIdx.x == select::kThreads - 1) {
      storage_.counters = {};
      storage_.exchange.Open();
    }
    JoinCluster();
    AwaitPredecessor();
    AdmitSuccessor();
    const uint32_t count = GatherCandidates();
    if (Row::Rank() != select::kLeader) return;
    // Doubles are sorted sooner than integers, but have room for only so many bits.
    const bool fits = sizeof(Bits) == 2 || 32 + row_.index_bits() <= kDoubleBits;
    return fits ? SortAndWrite<double>(count) : SortAndWrite<uint64_t>(count);
  }

 private:
  __device__ static int64_t RowNumber() { return blockIdx.x / kBlocks; }

  __device__ __forceinline__ uint32_t GatherCandidates() {
    Exchange<kBlocks> exchange(storage_.exchange);
    const auto maxima =
        select::ScanRow(row_, row_.template LoadBatch<select::kScanSteps>(0), storage_.chunks);
    const select::LevelRange range =
        select::BoundRow(maxima, job_.kept, storage_.bound, storage_.bins, exchange, [] {}, [] {});
    const select::Gathered gathered =
        select::Gather(row_, storage_.gather, storage_.counters, exchange)
            .Run(job_.kept, range, maxima, select::ScannedChunks<Row>{row_, storage_.chunks},
                 [](select::Key) { return 0; });
    if (gathered.overflowed) Report(job_, Detour::kTooManyCandidates);
    return gathered.count;
  }

  // The largest key comes first, so an entry is the complement of a key.
  template <typename Entry>
  __device__ __forceinline__ void SortAndWrite(uint32_t count) {
    using Sorter = Network<Entry, kOwn>;
    constexpr bool kIsDouble = std::is_same_v<Entry, double>;
    constexpr select::Key kEntryMask = kIsDouble ? (select::Key{1} << kDoubleBits) - 1 : UINT64_MAX;
    const int team = RoundUp(DivideUp(count, kOwn), kWarpLanes);
    if (UniformWarp() * kWarpLanes >= team) return;
    typename Sorter::Own own;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t slot = i * team + threadIdx.x;
      const select::Key key = slot < count ? storage_.gather.candidates.keys[slot] : 0;
      own.keys[i] = cuda::std::bit_cast<Entry>(key ^ kEntryMask);
    }
    const Sorter network(reinterpret_cast<typename Sorter::Shelf*>(storage_.shelves), team, team);
    // With integers, no registers are left for dropping what is not kept.
    network.Sort(own, kIsDouble ? job_.kept : Sorter::kAll);

    int indices[kOwn];
    uint32_t elements[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int rank = i * team + threadIdx.x;
      indices[i] = row_.IndexOf(~cuda::std::bit_cast<select::Key>(network.At(0, rank)));
      elements[i] = LoadOr(rank < job_.kept, row_.elements() + indices[i], 0);
    }
    WriteOutput<Bits>(job_, OutputStart(job_, RowNumber()), [&](auto put) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const int rank = i * team + threadIdx.x;
        if (rank < job_.kept) put(rank * job_.strides.output, elements[i], indices[i]);
      }
    });
  }

  const Job& job_;
  Storage& storage_;
  const Row row_;
};

template <typename Bits, int kBlocks>
__global__ void __cluster_dims__(kBlocks)
    __launch_bounds__(select::kThreads, select::kBlocksPerMultiprocessor)
        SelectByCluster(const __grid_constant__ RowsJob job) {
  RowSelector<Bits, kBlocks>(job).Run();
}

template <typename Bits>
struct Kernels {
  template <int kBlocks>
  struct Of {
    using Storage = typename RowSelector<Bits, kBlocks>::Storage;
    static constexpr auto kKernel = SelectByCluster<Bits, kBlocks>;
  };
};

}  // namespace

cudaError_t LaunchClusterSelection(const RowsJob& job, cudaStream_t stream) {
  return WithBits(job, [&](auto bits) {
    return select::LaunchClusters<Kernels<decltype(bits)>::template Of>(
        {int(job.rows), job.cluster_blocks, job.multiprocessors}, stream, [&](int) { return job; });
  });
}

}  // namespace sortilege::sort::stable
