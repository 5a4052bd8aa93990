// Gathers a row's k largest keys, and some more, in the first block of the cluster: the leader.
//
// Each block lists its chunks that reach the bound, reads those again from cache, and sends the
// leader every key that reaches it. Ties or an unlucky layout can make the bound let too many
// through. Then radix selection supplies a threshold that is sure to fit, and the gather repeats.
#pragma once

#include <cstdint>

#include "cuda/common/cluster.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/radix.cuh"
#include "cuda/select/row.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::select {

// In no particular order. Each key has a tag, which the caller derives from it. Tags are worked out
// before the keys are sent, so that the whole cluster shares that work.
struct Candidates {
  Key keys[kMaxCandidates];
  uint32_t tags[kMaxCandidates];
};

struct GatherStorage {
  union {
    Candidates candidates;
    Histogram::Storage histogram;
  };
  uint32_t listed;  // Chunks with a key that reaches.
  uint32_t collected;

  // For one thread, before JoinCluster.
  __device__ void Open() { listed = collected = 0; }
};

struct Gathered {
  uint32_t count;
  bool overflowed;  // The bound did not do.
};

template <typename Row>
class Gather {
 public:
  __device__ Gather(const Row& row, GatherStorage& storage, Exchange<Row::kBlocks>& exchange)
      : row_(row), storage_(storage), exchange_(exchange) {}

  // For all threads of the cluster. Afterwards the leader's storage holds the candidates, and the
  // other blocks have to exit without another round of messages.
  template <typename Tag>
  __device__ Gathered Run(int k, LevelRange range, const ThreadMaxima<Row>& maxima,
                          ChunkMaxima& chunks, Tag tag) {
    const auto reaches_bound = [&](uint32_t level, int) { return level >= range.bound; };
    if (__builtin_expect(row_.steps() > kMaxRememberedSteps, false)) {
      ListByReading(reaches_bound);
    } else if (maxima.Max() >= range.bound) {
      ListByMaxima(chunks, range.bound);
    }
    // A block with far more than its share would take long to find out that they do not fit.
    constexpr int kFairChunks = kMinClusterBlocks * kMaxCandidates / Row::kBlocks;
    const uint32_t count = Deliver(CollectKeys(reaches_bound, kFairChunks), tag);
    if (__builtin_expect(count <= kMaxCandidates, true)) return {count, false};

    __syncthreads();
    if (threadIdx.x == 0) storage_.Open();
    const Key threshold = SelectByRadix(row_, k, kMaxCandidates - k, range, storage_.histogram);
    const auto reaches_threshold = [&](uint32_t level, int index) {
      return level != 0 && row_.KeyOf(level, index) >= threshold;
    };
    __syncthreads();  // The list lies where the histogram does.
    ListByReading(reaches_threshold);
    return {Deliver(CollectKeys(reaches_threshold, kMaxCandidates), tag), true};
  }

 private:
  static constexpr uint32_t kTooMany = kMaxCandidates + 1;

  // Where each listed chunk starts. The tags' space is free until the keys are collected.
  __device__ uint32_t* list() { return storage_.candidates.tags; }

  // An atomicAdd of 1, but ptxas wraps those in a warp vote that takes longer than it saves.
  __device__ static uint32_t TakeNumber(uint32_t& counter) {
    return atomicInc(&counter, INT32_MAX);
  }

  __device__ void List(int first_index) {
    const uint32_t number = TakeNumber(storage_.listed);
    if (number < kMaxCandidates) list()[number] = first_index;
  }

  // For a thread with a maximum that reaches the bound.
  __device__ void ListByMaxima(ChunkMaxima& chunks, uint32_t bound) {
    constexpr int kBatchChunks = kScanSteps / kChunkSteps;
    uint32_t reaching = 0;
#pragma unroll
    for (int first = 0; first < kMaxChunks; first += kBatchChunks) {
      if (first * kChunkSteps >= row_.steps()) break;
#pragma unroll
      for (int chunk = first; chunk < first + kBatchChunks; ++chunk) {
        if (chunks[chunk] >= bound) reaching |= 1u << chunk;
      }
    }
    while (reaching != 0) {
      List(row_.IndexAtStep(TakeHighestBit(reaching) * kChunkSteps));
    }
  }

  // For when the maxima were not remembered, or cannot tell ties apart.
  template <typename Reaches>
  __device__ void ListByReading(Reaches reaches) {
    int last_listed = -1;
    row_.ForEachVector([&](int step, const typename Row::Vector& vector) {
      const int chunk_step = step / kChunkSteps * kChunkSteps;
      if (chunk_step != last_listed && Reaching(vector, row_.IndexAtStep(step), reaches) != 0) {
        List(row_.IndexAtStep(chunk_step));
        last_listed = chunk_step;
      }
    });
  }

  // Stores this block's keys that reach, from the listed chunks and the row's edges. Returns
  // their number, or kTooMany.
  template <typename Reaches>
  __device__ uint32_t CollectKeys(Reaches reaches, uint32_t max_chunks) {
    const uint32_t edge = row_.LevelAt(row_.EdgeIndex());
    __syncthreads();
    const uint32_t listed = storage_.listed;
    if (listed > max_chunks) return kTooMany;

    const auto collect = [&](uint32_t level, int index) {
      const uint32_t slot = TakeNumber(storage_.collected);
      if (slot < kMaxCandidates) storage_.candidates.keys[slot] = row_.KeyOf(level, index);
    };
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < listed * kChunkSteps; i += kThreads) {
      const int first_index = list()[i / kChunkSteps] + i % kChunkSteps * Row::kStepElements;
      if (!row_.IsInBody(first_index)) continue;
      const typename Row::Vector vector = row_.BodyVectorAt(first_index);
      for (uint32_t reaching = Reaching(vector, first_index, reaches); reaching != 0;) {
        const int element = TakeHighestBit(reaching);
        collect(vector.At(element), first_index + element);
      }
    }
    if (reaches(edge, row_.EdgeIndex())) collect(edge, row_.EdgeIndex());
    __syncthreads();
    return min(storage_.collected, kTooMany);
  }

  // Returns the cluster's number of keys. If they fit, appends all others to the leader's own.
  template <typename Tag>
  __device__ uint32_t Deliver(uint32_t own, Tag tag) {
    Candidates& candidates = storage_.candidates;
    exchange_.Announce({own});
    if (own != kTooMany) {
#pragma unroll 1
      for (uint32_t i = threadIdx.x; i < own; i += kThreads) {
        candidates.tags[i] = tag(candidates.keys[i]);  // While the counts travel.
      }
    }
    const uint32_t count = exchange_.Listen().x;
    const uint32_t first_slot = WarpSum(Lane() < Row::Rank() ? count : 0);
    const uint32_t total = WarpSum(Lane() < Row::kBlocks ? count : 0);
    if (total > kMaxCandidates) return total;

    if (Row::Rank() == kLeader) {
      __syncthreads();
      if (threadIdx.x == 0) exchange_.Declare(kLeader, 0);
      exchange_.Wait();
      return total;
    }
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < own; i += kThreads) {
      exchange_.Send(kLeader, &candidates.keys[first_slot + i], candidates.keys[i]);
      exchange_.Send(kLeader, &candidates.tags[first_slot + i], candidates.tags[i]);
    }
    if (threadIdx.x == 0) exchange_.Declare(kLeader, own * (sizeof(Key) + sizeof(uint32_t)));
    return total;
  }

  // A bit for each element.
  template <typename Reaches>
  __device__ static uint32_t Reaching(const typename Row::Vector& vector, int first_index,
                                      Reaches reaches) {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < Row::kWidth; ++i) bits |= reaches(vector.levels[i], first_index + i) << i;
    return bits;
  }

  __device__ static int TakeHighestBit(uint32_t& bits) {
    const int bit = 31 - __clz(bits);
    bits ^= 1u << bit;
    return bit;
  }

  const Row& row_;
  GatherStorage& storage_;
  Exchange<Row::kBlocks>& exchange_;
};

}  // namespace sortilege::select
