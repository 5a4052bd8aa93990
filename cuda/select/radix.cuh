// Radix selection: the exact way to the key at which a count or a weight, summed from the largest
// key down, meets a goal. It serves any goal and any data.
//
// Each pass adds the keys of the current window to a histogram, and continues in the bin that
// meets the goal.
#pragma once

#include <cstdint>

#include "cuda/select/histogram.cuh"
#include "cuda/select/row.cuh"

namespace sortilege::select {

// The keys from `low` to `low + span`, in bins of 2^shift.
struct Window {
  Key low;
  Key span;
  int shift = 0;

  // With the narrowest bins of which that many will do.
  __device__ static Window InBins(Key low, Key span, int bin_bits) {
    return {low, span, max(0, 64 - __clzll(span) - bin_bits)};
  }

  __device__ bool Has(Key key) const { return key - low <= span; }
  __device__ uint32_t BinOf(Key key) const { return (key - low) >> shift; }

  template <typename Row>
  __device__ bool HasOnlyTies(const Row& row) const {
    return row.LevelOf(low) == row.LevelOf(low + span);
  }
};

template <typename Amount>
struct Selection {
  Key least;      // It need not be the key of an element.
  Amount amount;  // Of the keys from there up.
  Key bin_span;   // Of the last bin, which starts there.
};

// Selects among the keys from `low` to `high` each one whose predecessors fall short of the goal.
// `fill(window)` makes the histogram one of the window's keys. A selection may take all of a bin if
// that passes the goal by less than `slack(bin)`; it is exact if no key there has a smaller amount.
template <typename Histogram, typename Amount, typename Fill, typename Slack>
__device__ Selection<Amount> SelectByRadix(Histogram& histogram, Key low, Key high, Amount goal,
                                           Fill fill, Slack slack) {
  Key span = high - low;
  Amount wanted = goal;
  while (true) {
    const Window window = Window::InBins(low, span, Histogram::kBinBits);
    const int shift = window.shift;
    fill(window);
    const Found<Amount> found = histogram.Find(wanted);
    const Key skipped = Key{found.bin} << shift;
    low += skipped;
    span = min(span - skipped, (Key{1} << shift) - 1);
    wanted = found.wanted;
    if (shift == 0 || found.amount < wanted || found.amount - wanted < slack(Window{low, span})) {
      return {low, goal - wanted + found.amount, span};
    }
  }
}

// A key that between k and k + surplus of the row's keys reach, among those with levels in
// `range`. If there are fewer than k of those, they all reach it.
template <typename Histogram, typename Row>
__device__ __forceinline__ Key SelectLargest(const Row& row, uint32_t k, uint32_t surplus,
                                             LevelRange range, typename Histogram::Storage& storage,
                                             Exchange<Row::kBlocks>& exchange) {
  using Format = typename Row::Format;
  Histogram histogram(storage, exchange, row.address() / kVectorBytes);
  const auto fill = [&](const Window& window) {
    histogram.Clear();
    const auto count = [&](uint32_t level, int index) {
      const Key key = row.KeyOf(level, index);
      histogram.Add(window.Has(key) ? window.BinOf(key) : Histogram::kIgnoredBin, 1);
    };
    const LevelThreshold<Format> threshold(row.LevelOf(window.low));
    const uint32_t edge = row.LevelAt(row.EdgeIndex());
    row.ForEachVector([&](int step, const typename Row::Vector& vector) {
      if (threshold.Reaching(vector.Higher(Format::kAbsent)) == 0) return;
#pragma unroll
      for (int i = 0; i < Row::kWidth; ++i) count(vector.LevelAt(i), row.IndexAtStep(step) + i);
    });
    if (edge != 0) count(edge, row.EdgeIndex());
  };
  const auto slack = [&](const Window&) { return surplus + 1; };
  const Key least =
      SelectByRadix(histogram, row.LeastKeyAt(range.bound), row.KeyOf(range.top, 0), k, fill, slack)
          .least;
  __syncthreads();  // The storage is free again.
  return least;
}

}  // namespace sortilege::select
