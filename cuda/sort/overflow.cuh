// Sorts the buckets that were too large for a block, whatever their keys. As a rule there are none.
//
// Such a *segment* is cut into *pieces*, which all the blocks share. They count its keys by digit,
// and then move them. If each digit is one key, the counts are enough to fill the output in.
// Otherwise the segment is split by digit: neighbouring digits that fit a block make a *leaf*, and
// a digit that does not is a segment at the next level. Each level narrows a range by 10 bits.
#pragma once

#include <cstdint>

#include "cuda/sort/block_sort.cuh"
#include "cuda/sort/digit_ends.cuh"
#include "cuda/sort/digits.cuh"
#include "cuda/sort/gather.cuh"
#include "cuda/sort/grouper.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/lists.cuh"
#include "cuda/sort/queues.cuh"

namespace sortilege::sort {

template <typename Shape>
class OverflowSorter {
 public:
  struct Storage {
    typename BlockSort<Shape>::Storage sort;
    union {
      typename Gather<Shape>::Storage gather;
      typename Grouper<Shape>::Storage grouper;
    };
    union {
      Counters<kDigits / kThreads> digit_counts;
      uint32_t shifts[kDigits];  // From slot to place, for each digit of a piece.
    };
    DigitEnds ends;
    uint2 earlier_strays;
    uint32_t ticket;
  };

  __device__ OverflowSorter(const Job& job, Storage& storage) : job_(job), storage_(storage) {}

  // For the whole block, once all the buckets have been seen.
  __device__ __forceinline__ void Run() {
    Agenda& agenda = *job_.parts.agenda;
    uint32_t& ticket = storage_.ticket;
    for (;; ++level_) {
      Level& level = agenda.levels[level_];
      const uint32_t pieces = Held(level.pieces);
      const uint32_t leaves = Held(level.leaves);
      Share(level.counting, pieces, ticket, [&](uint32_t i) { Count(PieceAt(i)); });
      // Nothing waits for a leaf, so the blocks that get none go on to the next levels.
      Share(level.sorting, leaves, ticket,
            [&](uint32_t i) { SortLeaf(job_.parts.leaves[level_][i]); });
      if (pieces == 0) break;
      Await(level.counting.done, pieces);
      // From here on, a split may overwrite the tiles.
      if (level_ == 1) Await(agenda.finished_blocks, gridDim.x);
      Share(level.moving, pieces, ticket, [&](uint32_t i) { Move(PieceAt(i)); });
      Await(level.moving.done, pieces);
    }
  }

 private:
  __device__ Piece PieceAt(uint32_t i) const { return job_.parts.pieces[level_ % 2][i]; }
  __device__ Segment& SegmentOf(const Piece& piece) const {
    return job_.parts.segments[level_ % 2][piece.segment];
  }

  // The keys go back and forth between the scratch and the output.
  __device__ uint32_t* KeysAtLevel(int level) const {
    return level % 2 == 0 ? job_.parts.keys : static_cast<uint32_t*>(job_.output);
  }

  __device__ __forceinline__ HeldKeys<Shape> Load(Span span) const {
    HeldKeys<Shape> keys(Held(span.count));
    keys.Load(InOrder(KeysAtLevel(level_) + span.start));
    return keys;
  }

  __device__ __forceinline__ HeldKeys<Shape> Load(const Piece& piece) {
    const Segment& segment = SegmentOf(piece);
    if (level_ != 0) return Load(Span{segment.span.start + piece.offset, piece.count});
    const Runs<Shape> runs(job_, segment.bucket, piece.section);
    return Gather<Shape>(job_, storage_.gather, runs).Load(piece.skipped, Held(piece.count));
  }

  __device__ __forceinline__ void SortLeaf(Span span) {
    Report(job_, Detour::kLeaf);
    // The bulk store may overwrite what other blocks stored plainly.
    cuda::ptx::fence_proxy_async(cuda::ptx::space_global);
    BlockSort<Shape>(job_, storage_.sort).SortIntoOutput(Load(span), Held(span.start));
  }

  __device__ __forceinline__ void Count(const Piece& piece) {
    Segment& segment = SegmentOf(piece);
    const Digits digits(segment.window);
    const HeldKeys<Shape> keys = Load(piece);
    storage_.digit_counts.Clear();
    if (piece.offset == 0) {
      for (int digit = threadIdx.x; digit < kDigits; digit += kThreads)
        job_.parts.moved[piece.segment][digit] = 0;
    }
    const KeyRange range = storage_.sort.range_finder.OverBlock(keys.OwnRange());
    if (threadIdx.x == 0) {
      atomicMin(&segment.range.low, range.low);
      atomicMax(&segment.range.high, range.high);
    }
    storage_.digit_counts.Count(keys, [&](int, uint32_t key) { return digits(key); });
    __syncthreads();
    storage_.digit_counts.AddTo(segment.counts);
    const KeyRange covered = digits.covered();
    if (Uniform(digits.AreKeys() && (range.low < covered.low || range.high > covered.high))) {
      SetStraysAside(keys, covered, segment);
    }
  }

  // Sends the keys outside a guessed window to the two ends of the segment's span.
  __device__ __forceinline__ void SetStraysAside(const HeldKeys<Shape>& keys, KeyRange window,
                                                 Segment& segment) {
    Report(job_, Detour::kStrays);
    constexpr int kHighShift = 16;  // One scan serves both ends.
    uint32_t own = 0;
    keys.Visit(
        [&](int, uint32_t key) { own += key > window.high ? 1 << kHighShift : key < window.low; });
    storage_.sort.sums.Offer(own);
    __syncthreads();
    const uint32_t all = storage_.sort.sums.OverBlock();
    const uint32_t before = storage_.sort.sums.Before(own);
    uint2& earlier = storage_.earlier_strays;
    if (threadIdx.x == 0) {
      earlier = {atomicAdd(&segment.low_strays, uint16_t(all)),
                 atomicAdd(&segment.high_strays, all >> kHighShift)};
    }
    __syncthreads();
    uint32_t* target = KeysAtLevel(level_ + 1) + segment.span.start;
    uint32_t* low = target + earlier.x + uint16_t(before);
    uint32_t* high = target + segment.span.count - earlier.y - (before >> kHighShift);
    if (own == 0) return;
    keys.Visit([&](int, uint32_t key) {
      if (key < window.low) *low++ = key;
      if (key > window.high) *--high = key;
    });
  }

  __device__ __forceinline__ void Move(const Piece& piece) {
    const Segment& segment = SegmentOf(piece);
    const Digits digits(segment.window);
    const bool is_filled = digits.AreKeys() || segment.range.low == segment.range.high;
    storage_.ends.SumUp(segment.counts);
    if (Uniform(is_filled)) return Fill(piece, digits);
    Report(job_, Detour::kSplit, level_);
    if (Uniform(piece.offset == 0)) ListParts(segment, digits);
    Split(piece, digits);
  }

  // Writes the piece's share of the output, but for the places of strays.
  __device__ __forceinline__ void Fill(const Piece& piece, const Digits& digits) {
    Report(job_, Detour::kFill);
    const Segment& segment = SegmentOf(piece);
    const Span span = segment.span;
    const KeyRange range = segment.range;
    const KeyRange covered = digits.covered();
    const uint32_t low_strays = segment.low_strays;
    const uint32_t high_start = span.count - segment.high_strays;
    const Lists<Shape> lists(job_, level_ + 1);
    if (Uniform(piece.offset == 0 && Warp() < 2)) {
      const bool is_low = Warp() == 0;
      lists.Add(
          is_low ? Span{span.start, low_strays}
                 : Span{span.start + high_start, span.count - high_start},
          is_low ? KeyRange{range.low, covered.low - 1} : KeyRange{covered.high + 1, range.high});
    }

    const uint32_t first = max(piece.offset, low_strays);
    const uint32_t end = min(piece.offset + piece.count, high_start);
    if (first >= end) return;
    const bool are_keys = digits.AreKeys();
    storage_.ends.Fill(
        static_cast<uint32_t*>(job_.output) + span.start, first, end - first,
        [&](int digit) { return job_.order.BitsOf(are_keys ? covered.low + digit : range.low); });
  }

  // Sends each of the piece's keys to a place among those of its digit.
  __device__ __forceinline__ void Split(const Piece& piece, const Digits& digits) {
    const Segment& segment = SegmentOf(piece);
    uint32_t* moved = job_.parts.moved[piece.segment];
    const HeldKeys<Shape> keys = Load(piece);
    Grouper<Shape> grouper(storage_.grouper);
    __syncthreads();
    grouper.Group(keys, digits, storage_.sort.slots);
    __syncthreads();
#pragma unroll
    for (int first = 0; first < kDigits; first += kThreads) {
      const int digit = first + threadIdx.x;
      const uint32_t slot = grouper.StartOf(digit);
      const uint32_t count = grouper.StartOf(digit + 1) - slot;
      const uint32_t earlier = count != 0 ? atomicAdd(&moved[digit], count) : 0;
      storage_.shifts[digit] = storage_.ends.StartOf(digit) + earlier - slot;
    }
    __syncthreads();
    uint32_t* target = KeysAtLevel(level_ + 1) + segment.span.start;
#pragma unroll 4
    for (uint32_t slot = threadIdx.x; slot < piece.count; slot += kThreads) {
      const uint32_t key = storage_.sort.slots[slot];
      target[slot + storage_.shifts[digits(key)]] = key;
    }
  }

  // Lists the next level's leaves and segments. Each warp packs a share of the digits greedily.
  __device__ __forceinline__ void ListParts(const Segment& segment, const Digits& digits) {
    const DigitEnds& ends = storage_.ends;
    const Lists<Shape> lists(job_, level_ + 1);
    const Span span = segment.span;
    const uint32_t share = span.count / min(span.count / job_.share_keys + 1, kWarps) + 1;
    // The start of the digit at a place.
    const auto round_down = [&](uint32_t place) {
      return place >= span.count ? span.count : ends.StartOf(ends.DigitAt(place));
    };
    const uint32_t stop = round_down((Warp() + 1) * share);
    for (uint32_t start = round_down(Warp() * share), end; Uniform(start < stop); start = end) {
      end = min(round_down(start + Shape::kCapacity), stop);
      const int digit = ends.DigitAt(start);
      end = max(end, ends.EndOf(digit));
      lists.Add({span.start + start, end - start}, digits.RangeOf(digit, segment.range));
    }
  }

  const Job& job_;
  Storage& storage_;
  int level_ = 0;
};

}  // namespace sortilege::sort
