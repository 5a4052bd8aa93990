// The first pass over a long row: groups each *tile* of it by bucket.
//
// A tile goes back to memory in one piece, with a note of where each bucket's *run* starts. Sending
// the runs to their buckets would take several times as long, since they are a few keys each.

#include "cuda/common/bulk_store.cuh"
#include "cuda/common/cluster.cuh"
#include "cuda/sort/bucket_finder.cuh"
#include "cuda/sort/grouper.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

template <typename Shape>
class TileGrouper {
 public:
  struct Storage {
    alignas(16) uint32_t slots[Shape::kSlots];
    typename BucketFinder<Shape>::Storage finder;
    typename Grouper<Shape>::Storage grouper;
  };

  __device__ explicit TileGrouper(const Job& job)
      : job_(job), storage_(DynamicShared<Storage>()), grouper_(storage_.grouper) {}

  __device__ __forceinline__ void Run() {
    int tile = blockIdx.x;
    Prefetch(tile);
    BucketFinder<Shape> bucket_of(job_, storage_.finder);
    AwaitPredecessor();
    AdmitSuccessor();
    if (IsCalledOff(job_)) return;
    if (tile == 0 && threadIdx.x == kThreads - 1) *job_.parts.agenda = {};

    bucket_of.TakeSample();
    HeldKeys<Shape> keys(Held(CountOf(tile)));
    keys.Load(InOrder(InputOf(tile)));
    bucket_of.FitCurve();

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
      *reinterpret_cast<Half*>(RunStart(job_, first, Columns<Shape>::Of(tile))) = half;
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
