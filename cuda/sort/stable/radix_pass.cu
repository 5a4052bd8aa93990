// One pass of a radix sort: moves each element to its place by one digit, and keeps equal digits
// in order. It takes about the same time on any data.
//
// A block counts the digits of a tile, warp by warp, and then places its elements digit after
// digit in shared memory. The runs are written out once look_back.cuh has told where they go.

#include "cuda/common/reduce.cuh"
#include "cuda/sort/stable/job.cuh"
#include "cuda/sort/stable/look_back.cuh"
#include "cuda/sort/stable/match.cuh"
#include "cuda/sort/stable/packing.cuh"
#include "cuda/sort/stable/tile.cuh"

namespace sortilege::sort::stable {
namespace {

__host__ __device__ size_t CountTiles(const Job& job) { return job.rows * job.radix.tiles.count; }

template <int kOwn>
struct Storage {
  Pair slots[kThreads * kOwn];
  alignas(16) uint32_t counters[kWarps][kRadix];
  uint32_t shifts[kRadix];  // From slot to place in the row.
  WarpResults<kWarps> sums[2];
  uint32_t ticket;
};

// What a pass does about packing.cuh.
enum class Form { kPlain, kPacks, kUnpacks };

template <typename Bits, int kOwn, Form kForm, bool kIsWhole>
class TileMover {
 public:
  __device__ TileMover(const Job& job, Storage<kOwn>& storage, uint32_t ticket, const Part& part)
      : job_(job),
        storage_(storage),
        part_(part),
        tile_(part.count),
        counters_(storage.counters[Warp()]),
        ticket_(ticket) {}

  __device__ __forceinline__ void Run() {
    Load();
    Count();
    __syncthreads();
    Scan();
    __syncthreads();
    Place();
    if (HasDigit() && part_.number != 0) Settle(OwnLookBack().FindStart(job_, part_.number));
    __syncthreads();
    Write();
  }

 private:
  // The first threads each look after a digit.
  __device__ static bool HasDigit() { return UniformWarp() < kRadix / kWarpLanes; }
  __device__ bool HasElements() const { return kIsWhole || LanesWhere(tile_.Has(0)) != 0; }

  __device__ LookBack OwnLookBack() const {
    return LookBack(job_.parts.radix.tile_states[CountTiles(job_) * job_.pass + ticket_] +
                    Afresh(threadIdx.x));
  }

  // A 16-bit element has room for its key in the upper half of its word.
  __device__ uint32_t WithKey(uint32_t element) const {
    constexpr uint32_t kBothLowHalves = 0x5410;
    return sizeof(Bits) == 4
               ? element
               : __byte_perm(element, job_.order.KeyOf<Bits>(element), kBothLowHalves);
  }
  __device__ uint32_t DigitOf(uint32_t word) const {
    constexpr uint32_t kOneByte = 0x4440;
    if constexpr (sizeof(Bits) == 2) return __byte_perm(word, 0, kOneByte + 2 + job_.pass);
    return __byte_perm(job_.order.KeyOf<Bits>(word), 0, kOneByte + job_.pass);
  }

  // Absent elements come last. No tile follows theirs, so they may be counted.
  __device__ uint32_t OwnDigit(int i) const {
    return tile_.Has(i) ? DigitOf(Afresh(elements_[i])) : kRadix - 1;
  }

  __device__ __forceinline__ void Load() {
    if constexpr (kForm == Form::kUnpacks) {
      Packing<kOwn>(job_, part_).Load(tile_, elements_, indices_);
    } else if (job_.source.pairs) {
      uint2 pairs[kOwn];
      tile_.Load(reinterpret_cast<const uint2*>(job_.source.pairs) + part_.start, pairs);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        elements_[i] = pairs[i].x;
        indices_[i] = kForm == Form::kPacks ? part_.first + tile_.PlaceOf(i) : pairs[i].y;
      }
    } else {
      tile_.Load(part_.ElementsIn<Bits>(job_.source), elements_);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) indices_[i] = part_.first + tile_.PlaceOf(i);
    }
#pragma unroll
    for (uint32_t& element : elements_) element = Afresh(WithKey(element));
    if (part_.number == 0 && HasDigit()) {
      row_count_ =
          job_.parts.radix.digit_counts[size_t{part_.row} * sizeof(Bits) + job_.pass][threadIdx.x];
    }
  }

  __device__ __forceinline__ void Count() {
    if (!HasElements()) return;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) atomicAdd(&counters_[OwnDigit(i)], 1);
  }

  // Makes each counter the first slot of its warp and digit.
  __device__ __forceinline__ void Scan() {
    if (HasDigit()) {
#pragma unroll 8
      for (const auto& counters : storage_.counters) count_ += counters[threadIdx.x];
      if (part_.number != 0) OwnLookBack().PublishCount(count_);
      storage_.sums[0].Offer(count_);
      storage_.sums[1].Offer(row_count_);
    }
    __syncthreads();
    if (!HasDigit()) return;
    first_slot_ = storage_.sums[0].Before(count_);
    if (part_.number == 0) Settle(storage_.sums[1].Before(row_count_));
    uint32_t slot = first_slot_;
#pragma unroll
    for (auto& counters : storage_.counters) {
      const uint32_t count = counters[threadIdx.x];
      counters[threadIdx.x] = slot;
      slot += count;
    }
  }

  __device__ __forceinline__ void Place() {
    if (!HasElements()) return;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const uint32_t digit = OwnDigit(i);
      const uint32_t alike = LanesLike(digit);
      const uint32_t slot = counters_[digit] + CountEarlier(alike);
      __syncwarp();
      if ((alike & cuda::ptx::get_sreg_lanemask_gt()) == 0) counters_[digit] = slot + 1;
      __syncwarp();
      storage_.slots[slot] = {elements_[i], indices_[i]};
    }
  }

  __device__ void Settle(uint32_t start) {
    const uint32_t end = min(start + count_, job_.length);  // Without absent elements.
    OwnLookBack().PublishEnd(end);
    storage_.shifts[threadIdx.x] = start - first_slot_;
    if constexpr (kForm == Form::kPacks) {
      Packing<kOwn>(job_, part_).Mark(threadIdx.x, start, end);
    }
  }

  __device__ __forceinline__ void Write() const {
    const int64_t row_start = part_.start - part_.first;
    if constexpr (kForm == Form::kPacks) {
      uint32_t* const packed = From(job_.parts.radix.packed, row_start);
      WriteRuns([&](uint32_t place, uint32_t element, uint32_t index) {
        StoreIf(true, packed + place, Packing<kOwn>::Pack(element >> 16, index));
      });
    } else {
      WriteToSink<Bits>(job_, row_start, [&](auto put) { WriteRuns(put); });
    }
  }

  template <typename Put>
  __device__ __forceinline__ void WriteRuns(Put put) const {
    // A few at a time, since the compiler will not move a load ahead of the store before it.
    constexpr int kAtOnce = 4;
#pragma unroll 1
    for (int first = Afresh(threadIdx.x); first < (kIsWhole ? kOwn * kThreads : part_.count);
         first += kAtOnce * kThreads) {
      const auto has = [&](int i) { return kIsWhole || first + i * kThreads < part_.count; };
      Pair pairs[kAtOnce];
      uint32_t places[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int slot = has(i) ? first + i * kThreads : 0;
        pairs[i] = storage_.slots[slot];
        places[i] = slot + storage_.shifts[DigitOf(pairs[i].element)];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (has(i)) put(places[i], pairs[i].element, pairs[i].index);
      }
    }
  }

  const Job& job_;
  Storage<kOwn>& storage_;
  const Part part_;
  const Tile<kOwn, kIsWhole> tile_;
  uint32_t* const counters_;
  const uint32_t ticket_;
  uint32_t elements_[kOwn];
  uint32_t indices_[kOwn];

  // Of the thread's digit.
  uint32_t row_count_ = 0;  // Only in a row's first tile.
  uint32_t count_ = 0;
  uint32_t first_slot_;
};

template <typename Bits>
__device__ void Prefetch(const Job& job, uint32_t tile) {
  if (tile >= CountTiles(job)) return;
  const Part part(job, job.radix.tiles, tile);
  const auto prefetch = [&](const auto* items) { PrefetchIntoL2(items, items + part.count); };
  if (job.parts.radix.packed && job.pass == 1) return prefetch(job.parts.radix.packed + part.start);
  if (job.source.pairs) return prefetch(job.source.pairs + part.start);
  prefetch(part.ElementsIn<Bits>(job.source));
}

// Tiles are handed out in order, so that a block only waits for blocks that have started. Asking
// for one ahead of time would hold up all those that come after it.
template <typename Bits, int kOwn, Form kForm>
__global__ void __launch_bounds__(kThreads, 2) MoveTiles(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<Storage<kOwn>>();
  AwaitPredecessor();
  AdmitSuccessor();
  if (IsCalledOff(job)) return;
  do {
    if (threadIdx.x == kThreads - 1) {
      storage.ticket = atomicInc(&job.parts.radix.tickets[job.pass], UINT32_MAX);
    }
#pragma unroll
    for (int i = 0; i < kRadix / kVectorKeys; i += kWarpLanes) {
      reinterpret_cast<uint4*>(storage.counters[Warp()])[i + Lane()] = {};
    }
    __syncthreads();
    const uint32_t ticket = Held(storage.ticket);
    if (ticket >= CountTiles(job)) return;
    if (threadIdx.x == kThreads - 1) Prefetch<Bits>(job, ticket + job.multiprocessors / 2);
    const Part part(job, job.radix.tiles, ticket);
    if (part.count == kThreads * kOwn) {
      TileMover<Bits, kOwn, kForm, true>(job, storage, ticket, part).Run();
    } else {
      TileMover<Bits, kOwn, kForm, false>(job, storage, ticket, part).Run();
    }
  } while (sizeof(Bits) == 4 && job.is_needed);  // Only such a sort stands by. See LaunchTiles.
}

template <typename Bits, Form kForm>
cudaError_t LaunchTiles(const Job& job, cudaStream_t stream) {
  // A sort that only stands by should be quick to call off, so its few blocks each take many tiles.
  const int blocks = job.is_needed ? 2 * job.multiprocessors : CountTiles(job);
  if (job.radix.tiles.keys == kThreads * kFewTileKeys) {
    return Launch<MoveTiles<Bits, kFewTileKeys, kForm>, Storage<kFewTileKeys>>(job, blocks, stream);
  }
  return Launch<MoveTiles<Bits, kManyTileKeys, kForm>, Storage<kManyTileKeys>>(job, blocks, stream);
}

}  // namespace

cudaError_t LaunchRadixPass(const Job& job, cudaStream_t stream) {
  if (job.parts.radix.packed) {
    return job.pass == 0 ? LaunchTiles<uint16_t, Form::kPacks>(job, stream)
                         : LaunchTiles<uint16_t, Form::kUnpacks>(job, stream);
  }
  return WithBits(
      job, [&](auto bits) { return LaunchTiles<decltype(bits), Form::kPlain>(job, stream); });
}

}  // namespace sortilege::sort::stable
