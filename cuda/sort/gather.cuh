// Gathers a bucket's keys from its runs in a *section* of the tiles.
//
// Laid end to end, the runs give each key a place. A bit marks each place at which a run starts, so
// counting the bits up to a place tells its run. Every lane then loads a key, however short or long
// the runs are, and neighbouring lanes load neighbouring keys.
#pragma once

#include <cstdint>

#include "cuda/common/load.cuh"
#include "cuda/common/reduce.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/ruler.cuh"

namespace sortilege::sort {

// A thread's share of a bucket's runs, within their tiles. They can be loaded ahead of their use.
template <typename Shape>
struct Runs {
  static constexpr int kNeighbours = Columns<Shape>::kNeighbours;
  static constexpr int kTileStep = kNeighbours == 1 ? kThreads : 1;  // Between its runs.

  __device__ __forceinline__ Runs(const Job& job, int bucket, int section)
      : first_tile(section * Shape::kSectionTiles + Afresh(threadIdx.x) * kNeighbours) {
    const int column = section * Shape::kSectionTiles + Afresh(threadIdx.x);
    const uint16_t* first_start = RunStart(job, bucket, column);
    const uint16_t* first_end = RunStart(job, bucket + 1, column);
    const int tiles = bucket < job.buckets ? job.tiles - first_tile : 0;
#pragma unroll
    for (int i = 0; i < Shape::kOwnRuns; ++i) {
      starts[i] = LoadOr(i * kTileStep < tiles, first_start + i * kThreads * kStripeBuckets, 0);
      ends[i] = LoadOr(i * kTileStep < tiles, first_end + i * kThreads * kStripeBuckets, 0);
    }
  }

  int first_tile;
  uint32_t starts[Shape::kOwnRuns];
  uint32_t ends[Shape::kOwnRuns];
};

// Every method is for the whole block.
template <typename Shape>
class Gather {
  static constexpr int kOwnRuns = Shape::kOwnRuns;
  static constexpr int kOwnRows = (Shape::kOwnKeys + kWarpLanes - 1) / kWarpLanes;

  struct alignas(8) Row {
    uint32_t run_starts;  // A bit for each lane.
    uint32_t earlier_runs;
  };

 public:
  struct Storage {
    alignas(16) Row rows[kThreads * kOwnRows];
    uint32_t shifts[Shape::kSectionTiles];  // From place to index, for each run that has keys.
    WarpResults<kWarps> starts;
    WarpResults<kWarps> counts;
    WarpResults<kWarps> runs;
  };

  // The storage has to be free.
  __device__ __forceinline__ Gather(const Job& job, Storage& storage, const Runs<Shape>& runs)
      : job_(job), storage_(storage) {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) OwnRow(i).run_starts = 0;

    uint32_t start = 0;
#pragma unroll
    for (int i = 0; i < kOwnRuns; ++i) {
      start += runs.starts[i];
      counts_[i] = runs.ends[i] - runs.starts[i];
      own_count_ += counts_[i];
      indices_[i] = uint32_t(runs.first_tile + i * runs.kTileStep) * job.tile_keys + runs.starts[i];
    }
    storage.starts.Offer(start);
    storage.counts.Offer(own_count_);
    __syncthreads();
  }

  // Where the bucket would be in the output if there were no other sections.
  __device__ Span span() const {
    return {storage_.starts.OverBlock(), storage_.counts.OverBlock()};
  }

  // Gives the first warp a key from each of some equal strata. There has to be one.
  template <int kOwn>
  __device__ __forceinline__ void Sample(uint32_t (&samples)[kOwn]) const {
    constexpr uint32_t kSamples = kOwn * kWarpLanes;
    const uint32_t count = storage_.counts.OverBlock();
    uint32_t* const indices = storage_.shifts;
    uint32_t place = storage_.counts.Before(own_count_);
    uint32_t sample = place / (count / kSamples + 1);  // No earlier one falls to this thread.
#pragma unroll
    for (int i = 0; i < kOwnRuns; ++i) {
#pragma unroll 1
      for (; sample < kSamples; ++sample) {
        const uint32_t sampled = PartOf(PlaceInStratum(sample, UINT32_MAX / kSamples + 1), count);
        if (sampled >= place + counts_[i]) break;
        if (sampled >= place) indices[sample] = indices_[i] + sampled - place;
      }
      place += counts_[i];
    }
    __syncthreads();
    if (!IsFirstWarp()) return;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) samples[i] = job_.parts.keys[indices[Lane() * kOwn + i]];
  }

  // Loads `count` keys, after the first `skipped`.
  __device__ __forceinline__ HeldKeys<Shape> Load(int skipped, int count) {
    const int first_place = storage_.counts.Before(own_count_) - skipped;
    ForEachRun(first_place, count, [&](uint32_t place, uint32_t) {
      atomicOr(&storage_.rows[place / kWarpLanes].run_starts, 1u << place % kWarpLanes);
    });
    __syncthreads();
    CountEarlierRuns();
    __syncthreads();
    ForEachRun(first_place, count, [&](uint32_t place, uint32_t shift) {
      ShiftAt(place / kWarpLanes, place % kWarpLanes) = shift;
    });
    __syncthreads();
    const uint32_t* scratch = job_.parts.keys;
    HeldKeys<Shape> keys(count);
    keys.Load([&](Place place) {
      return scratch[ShiftAt(place.row, place.lane) + uint32_t(place.number)];
    });
    return keys;
  }

 private:
  __device__ Row& OwnRow(int i) const { return storage_.rows[threadIdx.x * kOwnRows + i]; }

  // Calls visit(place, shift) with the first place of each own run that has keys to load.
  template <typename Visit>
  __device__ __forceinline__ void ForEachRun(int place, int count, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kOwnRuns; ++i) {
      const int start = max(place, 0);
      const int end = place + counts_[i];
      if (start < min(end, count)) visit(start, indices_[i] - place);
      place = end;
    }
  }

  __device__ __forceinline__ void CountEarlierRuns() const {
    uint32_t before[kOwnRows + 1] = {};
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) before[i + 1] = before[i] + __popc(OwnRow(i).run_starts);
    storage_.runs.Offer(before[kOwnRows]);
    __syncthreads();
    const uint32_t first = storage_.runs.Before(before[kOwnRows]);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) OwnRow(i).earlier_runs = first + before[i];
  }

  __device__ uint32_t& ShiftAt(int row_number, int lane) const {
    const Row row = storage_.rows[row_number];
    return storage_
        .shifts[row.earlier_runs + __popc(row.run_starts << (kWarpLanes - 1 - lane)) - 1];
  }

  const Job& job_;
  Storage& storage_;
  uint32_t indices_[kOwnRuns];  // Of each run's first key in the scratch.
  uint32_t counts_[kOwnRuns];
  uint32_t own_count_ = 0;
};

}  // namespace sortilege::sort
