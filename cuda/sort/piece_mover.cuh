// The second of a level's two passes in overflow.cuh: fills a piece's share of the output in, or
// sends its keys on to the next level.
#pragma once

#include <cstdint>

#include "cuda/common/load.cuh"
#include "cuda/sort/digit_ends.cuh"
#include "cuda/sort/digits.cuh"
#include "cuda/sort/grouper.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/level_keys.cuh"
#include "cuda/sort/lists.cuh"
#include "cuda/sort/queues.cuh"

namespace sortilege::sort {

template <typename Shape>
class PieceMover {
  using DigitGrouper = Grouper<Shape, 2 * kOwnDigits>;

 public:
  struct Storage {
    typename DigitGrouper::Storage grouper;
    DigitEnds ends;
    uint32_t shifts[kDigits];  // From slot to place, for each digit of a piece.
  };

  __device__ PieceMover(const Job& job, Storage& storage, uint32_t* slots,
                        const LevelKeys<Shape>& source)
      : job_(job), storage_(storage), slots_(slots), source_(source) {}

  // For the whole block.
  __device__ __forceinline__ void Run(const Piece& piece, TakerFor<Shape, Piece>& taker) {
    Segment& segment = source_.SegmentOf(piece);
    const Digits digits(segment.window);
    const auto is_filled = [&] {
      return Uniform(digits.AreKeys() | (is_counted_ && segment.range.low == segment.range.high));
    };
    // Grouping needs no counts, so it goes on while other blocks finish them. If they then show
    // that there is just one key, it was for nothing.
    DigitGrouper grouper(storage_.grouper);
    if (is_filled()) {
      taker.LookAhead(DoNothing());
    } else {
      grouper.Group(source_.Load(piece, taker), digits, slots_);
    }

    if (!is_counted_) AwaitCounts();
    storage_.ends.SumUp(DigitCounts::OwnOf(segment.counts));
    if (is_filled()) return Fill(piece, digits);
    Report(job_, Detour::kSplit, source_.level());
    Split(piece, grouper, digits);
    if (Uniform(piece.offset == 0)) ListParts(segment, digits);
  }

 private:
  __device__ void AwaitCounts() {
    Agenda& agenda = *job_.parts.agenda;
    Level& level = agenda.levels[source_.level()];
    Await(level.counting.done, level.pieces);
    // From here on, a split may overwrite the tiles.
    if (source_.level() == 1) Await(agenda.finished_blocks, gridDim.x);
    is_counted_ = Held(true);
  }

  // Writes the piece's share of the output, but for the places of strays.
  __device__ __forceinline__ void Fill(const Piece& piece, const Digits& digits) {
    Report(job_, digits.AreKeys() ? Detour::kFill : Detour::kFillOfWideDigit);
    const Segment& segment = source_.SegmentOf(piece);
    const Span span = segment.span;
    const KeyRange range = segment.range;
    const KeyRange covered = digits.covered();
    const uint32_t low_strays = segment.low_strays;
    const uint32_t high_start = span.count - segment.high_strays;
    const Lists<Shape> lists(job_, source_.level() + 1);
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
  __device__ __forceinline__ void Split(const Piece& piece, const DigitGrouper& grouper,
                                        const Digits& digits) {
    uint32_t* moved = job_.parts.moved[piece.segment];
    const uint32_t start = source_.SegmentOf(piece).span.start;
#pragma unroll
    for (int first = 0; first < kDigits; first += kThreads) {
      const uint32_t digit = first + Afresh(threadIdx.x);
      const uint32_t slot = grouper.StartOf(digit);
      const uint32_t count = grouper.StartOf(digit + 1) - slot;
      const uint32_t earlier = count != 0 ? atomicAdd(&moved[digit], count) : 0;
      storage_.shifts[digit] = start + storage_.ends.StartOf(digit) + earlier - slot;
    }
    __syncthreads();
    Scatter(piece.count, digits);
  }

  __device__ __forceinline__ void Scatter(uint32_t count, const Digits& digits) const {
    // A few at a time, since the compiler will not move a load ahead of the store before it.
    constexpr int kAtOnce = 4;
    static_assert(Shape::kOwnKeys % kAtOnce == 0);
    uint32_t* target = source_.target();
#pragma unroll 1
    for (uint32_t first = Afresh(threadIdx.x); first < count; first += kAtOnce * kThreads) {
      uint32_t keys[kAtOnce];
      uint32_t places[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t slot = first + i * kThreads;
        keys[i] = slots_[slot];
        places[i] = slot + storage_.shifts[digits(keys[i])];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        StoreIf(first + i * kThreads < count, target + places[i], keys[i]);
      }
    }
  }

  // Lists the next level's leaves and segments. Each warp packs a share of the digits greedily.
  __device__ __forceinline__ void ListParts(const Segment& segment, const Digits& digits) {
    const DigitEnds& ends = storage_.ends;
    const Lists<Shape> lists(job_, source_.level() + 1);
    const Span span = segment.span;
    const uint32_t share = span.count / min(span.count / job_.share_keys + 1, kWarps) + 1;
    // In a short row, full leaves would keep few blocks busy, and those for long.
    const uint32_t leaf_keys = max(job_.share_keys, Shape::kCapacity / 2);
    // The start of the digit at a place.
    const auto round_down = [&](uint32_t place) {
      return place >= span.count ? span.count : ends.StartOf(ends.DigitAt(place));
    };
    const uint32_t stop = round_down((Warp() + 1) * share);
    for (uint32_t start = round_down(Warp() * share), end; Uniform(start < stop); start = end) {
      end = min(round_down(start + leaf_keys), stop);
      const int digit = ends.DigitAt(start);
      end = max(end, ends.EndOf(digit));
      lists.Add({span.start + start, end - start}, digits.RangeOf(digit, segment.range));
    }
  }

  const Job& job_;
  Storage& storage_;
  uint32_t* const slots_;
  const LevelKeys<Shape>& source_;
  uint32_t is_counted_ = false;  // As far as this block has seen. A bool would take more registers.
};

}  // namespace sortilege::sort
