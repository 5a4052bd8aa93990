// The first of a level's two passes in overflow.cuh: adds a piece to its segment's counts and
// range.
#pragma once

#include <cstdint>

#include "cuda/common/reduce.cuh"
#include "cuda/sort/digit_ends.cuh"
#include "cuda/sort/digits.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/level_keys.cuh"

namespace sortilege::sort {

template <typename Shape>
class PieceCounter {
 public:
  struct Storage {
    DigitCounts counts;
    RangeFinder range_finder;
    WarpResults<kWarps> sums;
    uint2 earlier_strays;
  };

  __device__ PieceCounter(const Job& job, Storage& storage, const LevelKeys<Shape>& source)
      : job_(job), storage_(storage), source_(source) {}

  // For the whole block.
  __device__ __forceinline__ void Run(const Piece& piece, TakerFor<Shape, Piece>& taker) {
    Segment& segment = source_.SegmentOf(piece);
    const KeyRange window = segment.window;
    const HeldKeys<Shape> keys = source_.Load(piece, taker);
    const Digits digits(window);
    storage_.counts.Clear();
    if (piece.offset == 0) DigitCounts::OwnOf(job_.parts.moved[piece.segment]) = {};
    const KeyRange range = storage_.range_finder.OverBlock(keys.OwnRange());
    if (threadIdx.x == 0) {
      atomicMin(&segment.range.low, range.low);
      atomicMax(&segment.range.high, range.high);
    }
    storage_.counts.Count(keys, [&](int, uint32_t key) { return digits(key); });
    __syncthreads();
    storage_.counts.AddTo(segment.counts);
    const KeyRange covered = digits.covered();
    if (Uniform(digits.AreKeys() && (range.low < covered.low || range.high > covered.high))) {
      SetStraysAside(keys, covered, segment);
    }
  }

 private:
  // Sends the keys outside a guessed window to the two ends of the segment's span.
  __device__ __forceinline__ void SetStraysAside(const HeldKeys<Shape>& keys, KeyRange window,
                                                 Segment& segment) {
    Report(job_, Detour::kStrays);
    constexpr int kHighShift = 16;  // One scan serves both ends.
    uint32_t own = 0;
    keys.Visit(
        [&](int, uint32_t key) { own += key > window.high ? 1 << kHighShift : key < window.low; });
    storage_.sums.Offer(own);
    __syncthreads();
    const uint32_t all = storage_.sums.OverBlock();
    const uint32_t before = storage_.sums.Before(own);
    uint2& earlier = storage_.earlier_strays;
    if (threadIdx.x == 0) {
      earlier = {atomicAdd(&segment.low_strays, uint16_t(all)),
                 atomicAdd(&segment.high_strays, all >> kHighShift)};
    }
    __syncthreads();
    uint32_t* target = source_.target() + segment.span.start;
    uint32_t* low = target + earlier.x + uint16_t(before);
    uint32_t* high = target + segment.span.count - earlier.y - (before >> kHighShift);
    if (own == 0) return;
    keys.Visit([&](int, uint32_t key) {
      if (key < window.low) *low++ = key;
      if (key > window.high) *--high = key;
    });
  }

  const Job& job_;
  Storage& storage_;
  const LevelKeys<Shape>& source_;
};

}  // namespace sortilege::sort
