// The second pass over a long row: a block gathers a bucket, sorts it and writes it out.
//
// The blocks work on neighbouring buckets at once, so together they read a long stretch of each
// tile. A bucket that is too large is only listed, and the blocks then go on to overflow.cuh.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/block_sort.cuh"
#include "cuda/sort/digits.cuh"
#include "cuda/sort/gather.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/lists.cuh"
#include "cuda/sort/overflow.cuh"
#include "cuda/sort/queues.cuh"
#include "cuda/sort/wave_prefetch.cuh"

namespace sortilege::sort {
namespace {

template <typename Shape>
class BucketSorter {
 public:
  struct Storage : OverflowSorter<Shape>::Storage {
    uint32_t next_bucket;
  };

  __device__ explicit BucketSorter(const Job& job)
      : job_(job), storage_(DynamicShared<Storage>()) {}

  __device__ __forceinline__ void Run() {
    AwaitPredecessor();
    AdmitSuccessor();
    if (IsCalledOff(job_)) return;
    if (threadIdx.x == 0) atomicAdd(&agenda().started_blocks, 1);
    if constexpr (Shape::kResidentBlocks == 1) {
      SortInWaves();
    } else {
      SortFromQueue();
    }
    if (AwaitLists()) OverflowSorter<Shape>(job_, storage_).Run();
    AwaitBulkStores();
  }

 private:
  __device__ Agenda& agenda() const { return *job_.parts.agenda; }

  // A block that has its multiprocessor to itself has to hide its own waits, so it takes its
  // buckets in a fixed order and loads ahead.
  __device__ __forceinline__ void SortInWaves() {
    Runs<Shape> runs(job_, blockIdx.x, 0);
    WavePrefetch<Shape> next_wave(job_, gridDim.x);
    for (int bucket = blockIdx.x; bucket < job_.buckets; bucket += gridDim.x) {
      SortOrList(bucket, runs, [&](Outlook outlook) {
        const int next = bucket + gridDim.x;
        if (threadIdx.x == 0) NoteNext(next);
        // Any sooner, and L2 would drop much of this before its use.
        if (outlook != Outlook::kNothing) next_wave.Start(job_);
        runs = {job_, next, 0};
        next_wave = {job_, next - blockIdx.x + gridDim.x};
      });
    }
  }

  // Twins have few buckets each, and a crowded one may take as long as all the rest. So a block
  // asks for its next bucket only when it will soon be free.
  __device__ __forceinline__ void SortFromQueue() {
    const bool are_more = job_.buckets > gridDim.x;
    for (int bucket = blockIdx.x; bucket < job_.buckets; bucket = Held(storage_.next_bucket)) {
      const auto ask = [&] {
        if (threadIdx.x != kThreads - 1) return;
        const int next = gridDim.x + (are_more ? atomicAdd(&agenda().taken_buckets, 1) : 0);
        storage_.next_bucket = next;
        NoteNext(next);
      };
      bool asks_late;
      SortOrList(bucket, {job_, bucket, 0}, [&](Outlook outlook) {
        asks_late = are_more && outlook == Outlook::kCrowded;
        if (!asks_late) ask();
      });
      if (asks_late) {
        Report(job_, Detour::kLateTicket);
        ask();
        __syncthreads();
      }
    }
  }

  // For one thread, once the block has read its bucket.
  __device__ void NoteNext(int bucket) const {
    if (bucket >= job_.buckets) atomicAdd(&agenda().finished_blocks, 1);
  }

  // Calls on_read(outlook) once the bucket has been read, and a barrier follows that.
  template <typename OnRead>
  __device__ __forceinline__ void SortOrList(int bucket, const Runs<Shape>& runs, OnRead on_read) {
    Gather<Shape> gather(job_, storage_.gather, runs);
    const Span span = gather.span();
    const bool fits = span.count <= Shape::kCapacity && job_.tiles <= Shape::kSectionTiles;
    if (fits && threadIdx.x == 0) atomicAdd(&agenda().seen_buckets, 1);
    if (fits && span.count != 0) {
      BlockSort<Shape>(job_, storage_.sort)
          .SortIntoOutput(gather.Load(0, span.count), span.start, on_read);
      return;
    }
    if (!fits) ListSegment(bucket);
    on_read(Outlook::kNothing);
    __syncthreads();
  }

  // Returns whether this block has to help with an overflow. It leaves that to others if some have
  // yet to start, since they may need its room on the GPU. The last to start always stays.
  __device__ bool AwaitLists() const {
    bool helps = false;
    if (threadIdx.x == 0) {
      while (true) {
        const uint32_t started = Atomic(agenda().started_blocks).load(cuda::memory_order_relaxed);
        if (Atomic(agenda().seen_buckets).load(cuda::memory_order_acquire) == job_.buckets) {
          helps = agenda().levels[0].pieces != 0;
          break;
        }
        if (started != gridDim.x) {
          Report(job_, Detour::kEarlyExit);
          break;
        }
      }
    }
    return Uniform(__syncthreads_or(helps));
  }

  // Its window is a guess, from the section that has the most of its keys.
  __device__ __forceinline__ void ListSegment(uint32_t bucket) {
    Report(job_, job_.tiles > Shape::kSectionTiles ? Detour::kSeveralSections : Detour::kOverflow);
    const Lists<Shape> lists(job_, 0);
    const bool is_listing = IsFirstWarp();
    const uint32_t segment = is_listing ? lists.AddSegment() : 0;
    Span span = {};
    uint32_t most = 0;
    uint32_t samples[kOwnWindowSamples] = {};
#pragma unroll 1
    for (uint32_t section = 0; section * Shape::kSectionTiles < job_.tiles; ++section) {
      __syncthreads();
      const Gather<Shape> gather(job_, storage_.gather, Runs<Shape>(job_, bucket, section));
      const Span part = gather.span();
      if (part.count > most) gather.Sample(samples);
      most = max(most, part.count);
      if (is_listing) lists.AddPieces({segment, span.count, part.count, 0, bucket, section});
      span = {span.start + part.start, span.count + part.count};
    }
    if (!is_listing) return;
    KeyRange window = GuessWindow(samples);
    // A long bucket needs only some of the digits, and fewer make for longer writes.
    if (job_.tiles > Shape::kSectionTiles && !Digits(window).AreKeys()) window = Tripled(window);
    lists.Describe(segment, span, window);
    __syncwarp();
    if (Lane() == 0) Atomic(agenda().seen_buckets).fetch_add(1, cuda::memory_order_release);
  }

  const Job& job_;
  Storage& storage_;
};

// Grid::LeaveRoomFor rounds this up to 164 KB, and the next split is at 196.
static_assert(sizeof(BucketSorter<Wide>::Storage) <= 160.875 * 1024,
              "The gather would lose a third of its L1");

template <typename Shape>
__global__ void __launch_bounds__(kThreads, Shape::kResidentBlocks)
    SortBuckets(const __grid_constant__ Job job) {
  BucketSorter<Shape>(job).Run();
}

}  // namespace

cudaError_t LaunchBuckets(const Job& job, cudaStream_t stream) {
  return WithShape(job.size, [&](auto shape) {
    using Shape = decltype(shape);
    return Launch<SortBuckets<Shape>, typename BucketSorter<Shape>::Storage>(
        job, BlocksFor<Shape>(job, job.buckets), stream);
  });
}

}  // namespace sortilege::sort
