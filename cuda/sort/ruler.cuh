// Monotone maps from keys to *fractions*, which are 32-bit fixed-point numbers from 0 up to 1. The
// more evenly a map spreads the keys, the faster the sort. Only its order matters to the result.
#pragma once

#include <cstdint>

#include "cuda/common/reduce.cuh"
#include "cuda/sort/scratch.h"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

// Which of some equal parts a fraction is in.
__device__ inline uint32_t PartOf(uint32_t fraction, uint32_t parts) {
  return uint64_t{fraction} * parts >> 32;
}

// The greatest power of two up to both `room` and the lanes of a warp.
__device__ inline uint32_t CopiesThatFit(uint32_t room) {
  return 1u << (31 - __clz(min(room, kWarpLanes)));
}

// A straight line.
struct Ruler {
  uint32_t step;
  uint32_t intercept;

  __device__ static Ruler Across(KeyRange range) {
    const uint32_t step = max(UINT32_MAX / (min(range.high - range.low, UINT32_MAX - 1) + 1), 1u);
    return {step, -range.low * step};
  }

  // Its cells are aligned powers of two. The density of floats jumps at each power of two, and such
  // a jump would otherwise fall within a cell.
  template <uint32_t kCells>
  __device__ static Ruler AlignedAcross(KeyRange range) {
    static_assert((kCells & (kCells - 1)) == 0);
    int shift = 32 - __clz((range.high - range.low) / kCells);
    if ((range.high >> shift) - (range.low >> shift) >= kCells) ++shift;
    const uint32_t step = (UINT32_MAX / kCells + 1) >> shift;
    return {Held(step), Held(-(range.low >> shift << shift) * step)};
  }

  __device__ uint32_t operator()(uint32_t key) const { return key * step + intercept; }
};

// The cumulative distribution of some keys along a ruler, as a straight line in each of its cells.
template <int kOwnCells>
class Curve {
 public:
  static constexpr uint32_t kCells = kThreads * kOwnCells;

  // For the whole block, from the counts in each thread's own cells, whose sum it has offered.
  __device__ __forceinline__ void Fit(const uint32_t (&counts)[kOwnCells], uint32_t sum,
                                      const WarpResults<kWarps>& sums) {
    const uint32_t scale = (kTop << kBits) / sums.OverBlock();
    const auto height_at = [&](uint32_t count) { return count * scale >> kBits; };
    uint32_t before = sums.Before(sum);
#pragma unroll
    for (int i = 0; i < kOwnCells; ++i) {
      const uint32_t start = height_at(before);
      before += counts[i];
      lines_[threadIdx.x * kOwnCells + i] = Line(start, height_at(before) - start);
    }
  }

  // For the whole block, straight after Fit, where no fraction will be outside these two. They may
  // fill little of their cells, whose lines then have to be steeper.
  __device__ void StretchEnds(uint32_t first, uint32_t last) {
    if (PartOf(first, kCells) == PartOf(last, kCells)) return;
    if (threadIdx.x == PartOf(first, kCells) / kOwnCells) {
      uint32_t& line = lines_[PartOf(first, kCells)];
      const uint32_t end = line & kTop;
      const uint32_t rise = min((end << kBits) / (kTop + 1 - Along(first)), kTop);
      line = Line(end - rise, rise);
    }
    if (threadIdx.x == PartOf(last, kCells) / kOwnCells) {
      uint32_t& line = lines_[PartOf(last, kCells)];
      line = Line(line >> kBits, min((line << kBits) / (Along(last) + 1), kTop));
    }
  }

  __device__ uint32_t operator()(uint32_t fraction) const {
    const uint32_t line = lines_[PartOf(fraction, kCells)];
    // The rise in the low half of `line` only moves each key one step along.
    return line + Along(fraction) * (line & kTop);
  }

 private:
  // Heights, and places along a cell, have this many bits.
  static constexpr int kBits = 16;
  static constexpr uint32_t kTop = (1 << kBits) - 1;

  __device__ static uint32_t Line(uint32_t start, uint32_t rise) { return start << kBits | rise; }
  __device__ static uint32_t Along(uint32_t fraction) { return fraction * kCells >> kBits; }

  alignas(16) uint32_t lines_[kCells];
};

}  // namespace sortilege::sort
