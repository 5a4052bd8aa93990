// Finds any number of the first of each row, with a block for each *chunk* of it.
//
// Each pass counts the keys of a window into bins, and the next narrows the window to the bin that
// has the last kept key. A last launch then copies the lesser keys, and the earliest of the equal
// ones, in the row's order. A block skips a chunk that had no key in that bin, so with few kept
// most of the row is read only twice. A block that has a whole row does all that in one launch.

#include "cuda/sort/counters.cuh"
#include "cuda/sort/stable/job.cuh"
#include "cuda/sort/stable/key_row.cuh"
#include "cuda/sort/stable/tile.cuh"

namespace sortilege::sort::stable {
namespace {

using Bins = Counters<kWindowBins / kThreads>;

template <typename Bits>
class ChunkSelector {
 public:
  struct Storage {
    Bins bins;
    WarpResults<kWarps> sums[2];
    Window window;
    uint32_t bin;  // Of the window before.
  };

  __device__ explicit ChunkSelector(const Job& job)
      : job_(job),
        storage_(DynamicShared<Storage>()),
        chunk_(job, job.selection_chunks, blockIdx.x) {}

  __device__ __forceinline__ void Count() {
    storage_.bins.Clear();
    Begin();
    const Span own = job_.pass == 0 ? Span{0, uint32_t(chunk_.count)} : InWindow(blockIdx.x);
    if (own.count != 0) {
      CountInWindow(job_.pass);
    } else {
      Report(job_, Detour::kSkippedChunk);
    }
    __syncthreads();
    storage_.bins.AddTo(job_.parts.selection.bin_counts[Slot(job_.pass)]);
    NoteRanks(own);
  }

  __device__ __forceinline__ void Copy() {
    Begin();
    const Span own = InWindow(blockIdx.x);
    Span earlier = {};
    for (int chunk = threadIdx.x; chunk < chunk_.number; chunk += kThreads) {
      const Span span = InWindow(blockIdx.x - chunk_.number + chunk);
      earlier = {earlier.start + span.start, earlier.count + span.count};
    }
    storage_.sums[0].Offer(earlier.start);
    storage_.sums[1].Offer(earlier.count);
    __syncthreads();
    CopyKept({storage_.sums[0].OverBlock(), storage_.sums[1].OverBlock()}, own);
  }

  // A block that has a whole row needs to hear from no other.
  __device__ __forceinline__ void SelectAlone() {
    Begin();
#pragma unroll 1
    for (int pass = 0; pass < WindowPasses(sizeof(Bits)); ++pass) {
      const Window window = storage_.window;
      storage_.bins.Clear();
      __syncthreads();
      CountInWindow(pass);
      __syncthreads();
      Narrow(pass, window, storage_.bins.own());
      __syncthreads();
    }
    const uint32_t equal = storage_.window.wanted;
    CopyKept({}, {job_.kept - equal, equal});
  }

 private:
  static constexpr int kOwn = 12;
  static constexpr int kTileKeys = kThreads * kOwn;

  __device__ static int ShiftOf(int pass) {
    return max(8 * int(sizeof(Bits)) - kWindowBits * (pass + 1), 0);
  }
  __device__ size_t Slot(int pass) const {
    return size_t{chunk_.row} * WindowPasses(sizeof(Bits)) + pass;
  }

  // How many keys of a block's chunk come before the window, and how many are in it.
  __device__ Span InWindow(uint32_t block) const {
    const uint32_t* before = job_.parts.selection.chunk_ranks[block].before + storage_.bin;
    return {before[0], before[1] - before[0]};
  }

  // Each block finds the window for itself.
  __device__ __forceinline__ void Begin() {
    AwaitPredecessor();
    AdmitSuccessor();
    if (job_.pass != 0) {
      const int pass = job_.pass - 1;
      Narrow(pass, job_.parts.selection.windows[Slot(pass)],
             Bins::OwnOf(job_.parts.selection.bin_counts[Slot(pass)]));
    } else if (threadIdx.x == 0) {
      storage_.window = {0, uint32_t(job_.kept)};
    }
    __syncthreads();
  }

  __device__ __forceinline__ void CountInWindow(int pass) {
    const uint32_t low = storage_.window.low;
    const int shift = ShiftOf(pass);
    const uint32_t bins = 1u << (ShiftOf(pass - 1) - shift);
    KeyRow<Bits>(chunk_.ElementsIn<Bits>(job_.source), chunk_.count, job_.order)
        .ForEachKey([&](uint32_t key) {
          if (const uint32_t bin = (key - low) >> shift; bin < bins) {
            atomicAdd(&storage_.bins[bin], 1);
          }
        });
  }

  // From the row's counts in that pass's window, of which the thread has its `own`.
  __device__ __forceinline__ void Narrow(int pass, Window window, Bins::Own own) {
    storage_.sums[0].Offer(own.Sum());
    __syncthreads();
    uint32_t wanted = window.wanted - storage_.sums[0].Before(own.Sum());
    uint32_t bin = threadIdx.x * kWindowBins / kThreads;
#pragma unroll
    for (const uint32_t count : own.counts) {
      if (wanted - 1 < count) {
        storage_.window = {window.low + (bin << ShiftOf(pass)), wanted};
        storage_.bin = bin;
      }
      wanted -= count;
      ++bin;
    }
  }

  __device__ __forceinline__ void NoteRanks(Span own) {
    const Bins::Own counted = storage_.bins.own();
    storage_.sums[1].Offer(counted.Sum());
    __syncthreads();
    storage_.bins.Scan(counted, own.start + storage_.sums[1].Before(counted.Sum()));
    uint32_t* before = job_.parts.selection.chunk_ranks[blockIdx.x].before;
    Bins::OwnOf(before) = storage_.bins.own();
    if (threadIdx.x != 0) return;
    before[kWindowBins] = own.start + own.count;
    if (chunk_.number == 0) job_.parts.selection.windows[Slot(job_.pass)] = storage_.window;
  }

  // Each span tells how many keys come before the last window, and how many are in it.
  __device__ __forceinline__ void CopyKept(Span earlier, Span own) {
    // The places of the next lesser key and of the next equal one.
    uint32_t lesser = earlier.start;
    uint32_t equal = job_.kept - storage_.window.wanted + earlier.count;
    const uint32_t lesser_end = lesser + own.start;
    const uint32_t equal_end = min(equal + own.count, job_.kept);
    const int64_t output_start = OutputStart(job_, chunk_.row);
    for (uint32_t first = 0; lesser < lesser_end || equal < equal_end; first += kTileKeys) {
      __syncthreads();
      CopyTile(first, output_start, lesser, equal);
    }
  }

  __device__ __forceinline__ void CopyTile(int first, int64_t output_start, uint32_t& lesser,
                                           uint32_t& equal) {
    constexpr int kEqualShift = 16;  // Both counts share a word.
    const uint32_t last_key = storage_.window.low;
    const Tile<kOwn> tile(chunk_.count - first);
    uint32_t elements[kOwn];
    const Bits* input = chunk_.ElementsIn<Bits>(job_.source) + first;
    tile.Load(input, elements);
    if (threadIdx.x == 0) {
      PrefetchIntoL2(input + kTileKeys, input + min(2 * kTileKeys, chunk_.count - first));
    }
    uint32_t counts = 0;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t key = job_.order.KeyOf<Bits>(elements[i]);
      if (tile.Has(i) && key <= last_key) counts += key < last_key ? 1 : 1 << kEqualShift;
    }
    storage_.sums[0].Offer(counts);
    __syncthreads();

    const uint32_t earlier = FromLane(storage_.sums[0].Before(counts), 0);
    const uint32_t all = storage_.sums[0].OverBlock();
    uint32_t next_lesser = lesser + uint16_t(earlier);
    uint32_t next_equal = equal + (earlier >> kEqualShift);
    lesser += uint16_t(all);
    equal += all >> kEqualShift;
    if (LanesWhere(counts != 0) == 0) return;
    WriteToSink<Bits>(job_, output_start, [&](auto put) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const uint32_t key = job_.order.KeyOf<Bits>(Afresh(elements[i]));
        const uint32_t lessers = LanesWhere(tile.Has(i) && key < last_key);
        const uint32_t equals = LanesWhere(tile.Has(i) && key == last_key);
        const uint32_t place = (key < last_key ? next_lesser : next_equal) +
                               CountEarlier(key < last_key ? lessers : equals);
        if (tile.Has(i) && key <= last_key && place < job_.kept) {
          put(place * job_.strides.output, elements[i], chunk_.first + first + tile.PlaceOf(i));
        }
        next_lesser += __popc(lessers);
        next_equal += __popc(equals);
      }
    });
  }

  const Job& job_;
  Storage& storage_;
  const Part chunk_;
};

template <typename Bits>
__global__ void __launch_bounds__(kThreads, 2) CountWindow(const __grid_constant__ Job job) {
  ChunkSelector<Bits>(job).Count();
}

template <typename Bits>
__global__ void __launch_bounds__(kThreads, 2) CopyChunks(const __grid_constant__ Job job) {
  ChunkSelector<Bits>(job).Copy();
}

template <typename Bits>
__global__ void __launch_bounds__(kThreads, 2) SelectInBlock(const __grid_constant__ Job job) {
  ChunkSelector<Bits>(job).SelectAlone();
}

template <typename Bits>
cudaError_t LaunchPasses(Job job, cudaStream_t stream) {
  using Storage = typename ChunkSelector<Bits>::Storage;
  const int blocks = job.rows * job.selection_chunks.count;
  if (job.selection_chunks.count == 1) {
    return Launch<SelectInBlock<Bits>, Storage>(job, blocks, stream);
  }
  SORTILEGE_RETURN_IF_ERROR(LaunchClear(job, job.parts.selection.zeros, stream));
  for (job.pass = 0; job.pass < WindowPasses(sizeof(Bits)); ++job.pass) {
    SORTILEGE_RETURN_IF_ERROR((Launch<CountWindow<Bits>, Storage>(job, blocks, stream)));
  }
  return Launch<CopyChunks<Bits>, Storage>(job, blocks, stream);
}

}  // namespace

cudaError_t LaunchGridSelection(const Job& job, cudaStream_t stream) {
  return WithBits(job, [&](auto bits) { return LaunchPasses<decltype(bits)>(job, stream); });
}

}  // namespace sortilege::sort::stable
