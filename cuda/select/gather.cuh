// Gathers a row's k largest keys, and some more, in the first block of the cluster: the leader.
//
// Each block lists its chunks that reach the bound, reads those again from cache, and sends the
// leader every key that reaches it. Ties or an unlucky layout can make the bound let too many
// through. Then radix selection supplies a threshold that is sure to fit, and one more read
// collects.
#pragma once

#include <cstdint>

#include "cuda/common/messages.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/radix.cuh"
#include "cuda/select/row.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::select {

// The leader's keys are followed by zeros, up to a multiple of this many.
constexpr int kCandidatePadding = kWarpLanes;
static_assert(kMaxCandidates % kCandidatePadding == 0);

// In no particular order. Each key has a tag, which the caller derives from it. Tags are worked out
// before the keys are sent, so that the whole cluster shares that work.
struct alignas(16) Candidates {
  Key keys[kMaxCandidates];
  uint32_t tags[kMaxCandidates];
};

template <int kBlocks>
union GatherStorage {
  using Histogram = ClusterHistogram<uint32_t, kBlocks, kGatherBinBits>;

  Candidates candidates;
  typename Histogram::Storage histogram;
};

// They start at zero.
struct GatherCounters {
  uint32_t listed;  // Chunks with a key that reaches.
  uint32_t collected;
};

struct Gathered {
  uint32_t count;
  Key least;        // The candidates are the keys from here up.
  bool overflowed;  // The bound did not do.
};

template <typename Row>
class Gather {
 public:
  __device__ Gather(const Row& row, GatherStorage<Row::kBlocks>& storage, GatherCounters& counters,
                    Exchange<Row::kBlocks>& exchange)
      : row_(row), storage_(storage), counters_(counters), exchange_(exchange) {}

  // For all threads of the cluster. Afterwards the leader's storage holds the candidates, and the
  // other blocks have to exit without another round of messages.
  template <typename Chunks, typename Tag>
  __device__ Gathered Run(int k, LevelRange range, const ThreadMaxima<Row>& maxima,
                          const Chunks& chunks, Tag tag) {
    const LevelThreshold<Format> bound(range.bound);
    if (__builtin_expect(!chunks.AreRemembered(), false)) {
      if (maxima.Max() >= range.bound) ListByReading(bound);
    } else if (LanesWhere(maxima.Max() >= range.bound) != 0) {
      chunks.ForEachReaching(range.bound, [&](int first_index) { List(first_index); });
    }
    const uint32_t count = Deliver(CollectListed(chunks, range.bound, MostChunks(k)), tag);
    if (__builtin_expect(count <= kMaxCandidates, true)) {
      return {count, row_.LeastKeyAt(range.bound), false};
    }

    __syncthreads();
    if (threadIdx.x == 0) counters_ = {};
    using Histogram = typename GatherStorage<Row::kBlocks>::Histogram;
    const Key least =
        SelectLargest<Histogram>(row_, k, kMaxCandidates - k, range, storage_.histogram, exchange_);
    return {Deliver(CollectByReading(least), tag), least, true};
  }

 private:
  using Format = typename Row::Format;
  using Vector = typename Row::Vector;

  static constexpr uint32_t kTooMany = kMaxCandidates + 1;
  static constexpr int kMostBoundedK = MostBoundedK(sizeof(typename Row::Bits));

  // Where each listed chunk starts. The tags' space is free until the keys are collected.
  __device__ uint32_t* list() { return storage_.candidates.tags; }

  // An atomicAdd of 1, but ptxas wraps those in a warp vote that takes longer than it saves.
  __device__ static uint32_t TakeNumber(uint32_t& counter) {
    return atomicInc(&counter, INT32_MAX);
  }

  __device__ void List(int first_index) {
    const uint32_t number = TakeNumber(counters_.listed);
    if (number < kMaxCandidates) list()[number] = first_index;
  }

  // For when the chunks' maxima were not remembered.
  __device__ void ListByReading(const LevelThreshold<Format>& threshold) {
    int last_listed = -1;
    row_.ForEachVector([&](int step, const Vector& vector) {
      const int chunk_step = step / kChunkSteps * kChunkSteps;
      if (chunk_step != last_listed && threshold.Reaching(vector).ToBits() != 0) {
        List(row_.IndexAtStep(chunk_step));
        last_listed = chunk_step;
      }
    });
  }

  // With more listed, it would only take long to find out that the keys do not fit.
  __device__ uint32_t MostChunks(int k) const {
    if (kIsSmallBlock && k > kMostBoundedK && row_.length() > kMaxCandidates) return 0;
    return Row::kBlocks == 1 ? kMaxCandidates : 2 * kMaxCandidates / Row::kBlocks;
  }

  __device__ void Collect(Key key) {
    const uint32_t slot = TakeNumber(counters_.collected);
    if (slot < kMaxCandidates) storage_.candidates.keys[slot] = key;
  }

  template <typename Threshold>
  __device__ void CollectFrom(const Vector& vector, int first_index, const Threshold& threshold) {
    ForEachBit(threshold.Reaching(vector, first_index).ToBits(), [&](int element) {
      Collect(row_.KeyOf(vector.LevelAt(element), first_index + element));
    });
  }

  // Stores this block's keys that reach the level, from the listed chunks and the row's edges.
  // Returns their number, or kTooMany.
  template <typename Chunks>
  __device__ uint32_t CollectListed(const Chunks& chunks, uint32_t level, uint32_t most_chunks) {
    const LevelThreshold<Format> threshold(level);
    const uint32_t edge = row_.LevelAt(chunks.EdgeIndex());
    __syncthreads();
    const uint32_t listed = counters_.listed;
    if (listed > most_chunks) return kTooMany;

    const auto start_of = [&](uint32_t i) -> int {
      if (i >= listed * kChunkSteps) return row_.length();
      return list()[i / kChunkSteps] + i % kChunkSteps * chunks.Stride();
    };
    if (LanesWhere(threadIdx.x < listed * kChunkSteps) != 0) {
      int first_index = start_of(threadIdx.x);
      Vector vector = chunks.VectorAt(first_index);
      // In a long list, each vector arrives while the one before it is looked through.
#pragma unroll 1
      for (uint32_t first = kThreads; first < listed * kChunkSteps; first += kThreads) {
        const int next_index = start_of(first + threadIdx.x);
        const Vector next = chunks.VectorAt(next_index);
        CollectFrom(vector, first_index, threshold);
        first_index = next_index;
        vector = next;
      }
      CollectFrom(vector, first_index, threshold);
    }
    if (edge >= level) Collect(row_.KeyOf(edge, chunks.EdgeIndex()));
    __syncthreads();
    return min(counters_.collected, kTooMany);
  }

  // The same for the keys from `least` up, which are known to fit, with no list.
  __device__ uint32_t CollectByReading(Key least) {
    const KeyThreshold<Format> threshold = row_.ThresholdAt(least);
    row_.ForEachVector([&](int step, const Vector& vector) {
      CollectFrom(vector, row_.IndexAtStep(step), threshold);
    });
    const uint32_t edge = row_.LevelAt(row_.EdgeIndex());
    const Key edge_key = row_.KeyOf(edge, row_.EdgeIndex());
    if (edge != 0 && edge_key >= least) Collect(edge_key);
    __syncthreads();
    return counters_.collected;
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
      if (threadIdx.x < -total % kCandidatePadding) candidates.keys[total + threadIdx.x] = 0;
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

  const Row& row_;
  GatherStorage<Row::kBlocks>& storage_;
  GatherCounters& counters_;
  Exchange<Row::kBlocks>& exchange_;
};

}  // namespace sortilege::select
