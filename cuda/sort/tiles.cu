// The first pass over a long row: groups each *tile* of it by bucket.
//
// A sample's curve gives each key its bucket, so that the buckets are about equal in size. A tile
// goes back to memory in one piece, with a note of where each bucket's *run* starts. Sending the
// runs to their buckets would take several times as long, since they are a few keys each.

#include "cuda/common/bulk_store.cuh"
#include "cuda/common/cluster.cuh"
#include "cuda/sort/grouper.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/sample.cuh"

namespace sortilege::sort {
namespace {

template <typename Shape>
class TileGrouper {
 public:
  using Cells = typename Sample<Shape>::Cells;

  struct Storage {
    alignas(16) uint32_t slots[Shape::kSlots];
    union {
      Cells cells;
      Curve<Shape::kOwnCells> curve;
    };
    WarpResults<kWarps> sums;
    RangeFinder range_finder;
    typename Grouper<Shape>::Storage grouper;
  };

  __device__ explicit TileGrouper(const Job& job)
      : job_(job), storage_(DynamicShared<Storage>()), grouper_(storage_.grouper) {}

  __device__ __forceinline__ void Run() {
    int tile = blockIdx.x;
    Prefetch(tile);
    if (job_.sample_blocks == 0) storage_.cells.Clear();
    AwaitPredecessor();
    AdmitSuccessor();
    if (tile == 0 && threadIdx.x == kThreads - 1) *job_.parts.agenda = {};

    const KeyRange range = TakeSample();
    const Ruler ruler = Sample<Shape>::RulerAcross(range);
    HeldKeys<Shape> keys(Held(CountOf(tile)));
    keys.Load(InOrder(InputOf(tile)));
    FitCurve(ruler(range.low), ruler(range.high));

    const auto bucket_of = [&](uint32_t key) {
      return PartOf(storage_.curve(ruler(min(max(key, range.low), range.high))), job_.buckets);
    };
    for (; tile < job_.tiles; tile += gridDim.x) {
      const int next_tile = min(tile + gridDim.x, job_.tiles);
      keys.Convert(job_.order);
      Prefetch(next_tile);
      __syncthreads();
      HeldKeys<Shape> next_keys(Held(CountOf(next_tile)));
      const auto read_next = InOrder(InputOf(next_tile));
      grouper_.Group(keys, bucket_of, storage_.slots,
                     [&](int first) { next_keys.LoadBatch(first, read_next); });
      keys = next_keys;
      ReleaseToBulkStore();
      __syncthreads();
      Store(tile);
    }
    AwaitBulkStores();
  }

 private:
  // The tile after the last is empty.
  __device__ int StartOf(int tile) const {
    return min(uint32_t(tile) * job_.tile_keys, job_.length);
  }
  __device__ int CountOf(int tile) const {
    return min(job_.tile_keys, job_.length - StartOf(tile));
  }
  __device__ const uint32_t* InputOf(int tile) const {
    return static_cast<const uint32_t*>(job_.input) + StartOf(tile);
  }

  __device__ void Prefetch(int tile) const {
    if (threadIdx.x == 0) PrefetchIntoL2(InputOf(tile), InputOf(tile) + CountOf(tile));
  }

  // Returns its range, and leaves its counts in the cells.
  __device__ __forceinline__ KeyRange TakeSample() {
    if (job_.sample_blocks != 0) {
      const auto* counts = reinterpret_cast<const typename Cells::Own*>(job_.parts.cell_counts);
      storage_.cells.own() = counts[threadIdx.x];
      return Sample<Shape>::WholeRange(job_, storage_.range_finder);
    }
    Sample<Shape> sample(job_, 0);
    const KeyRange range = sample.Range(storage_.range_finder);
    sample.Count(storage_.cells, range);
    return range;
  }

  __device__ __forceinline__ void FitCurve(uint32_t first, uint32_t last) {
    const typename Cells::Own own = storage_.cells.own();
    storage_.sums.Offer(own.Sum());
    __syncthreads();
    storage_.curve.Fit(own.counts, own.Sum(), storage_.sums);
    storage_.curve.StretchEnds(first, last);
  }

  __device__ __forceinline__ void Store(int tile) const {
    if (threadIdx.x == 0) {
      StartBulkStore(job_.parts.keys + tile * job_.tile_keys, storage_.slots,
                     ((CountOf(tile) + kVectorKeys - 1) & -kVectorKeys) * sizeof(uint32_t));
    }
    // A pair of threads writes a stripe.
    struct alignas(16) Half {
      uint16_t starts[kStripeBuckets / 2];
    };
    const int end = (job_.buckets / kStripeBuckets + 1) * kStripeBuckets;
    constexpr int kOwn = kStripeBuckets / 2;
    for (int first = threadIdx.x * kOwn; first < end; first += kThreads * kOwn) {
      Half half;
#pragma unroll
      for (int i = 0; i < kOwn; ++i) half.starts[i] = grouper_.StartOf(first + i);
      *reinterpret_cast<Half*>(RunStart(job_, first, tile)) = half;
    }
  }

  const Job& job_;
  Storage& storage_;
  Grouper<Shape> grouper_;
};

template <typename Shape>
__global__ void __launch_bounds__(kThreads, Shape::kResidentBlocks)
    GroupTiles(const __grid_constant__ Job job) {
  TileGrouper<Shape>(job).Run();
}

}  // namespace

cudaError_t LaunchTiles(const Job& job, cudaStream_t stream) {
  return WithShape(job.tile_size, [&](auto shape) {
    using Shape = decltype(shape);
    return Launch<GroupTiles<Shape>, typename TileGrouper<Shape>::Storage>(
        job, BlocksFor<Shape>(job, job.tiles), stream);
  });
}

}  // namespace sortilege::sort
