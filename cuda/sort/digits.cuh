// The digits by which overflow.cuh counts a segment's keys: equal parts of a *window* of keys.
#pragma once

#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/sort/key_range.cuh"

namespace sortilege::sort {

class Digits {
 public:
  // A window may be a guess, so what the digits have to spare lies on both sides of it.
  __device__ explicit Digits(KeyRange window) {
    shift_ = 32 - __clz((window.high - window.low) >> kDigitBits);
    const uint32_t width = (uint32_t{kDigits} << shift_) - 1;
    const uint32_t margin = (width - (window.high - window.low)) / 2;
    covered_.low = min(window.low - min(window.low, margin), UINT32_MAX - width);
    covered_.high = covered_.low + width;
  }

  __device__ KeyRange covered() const { return covered_; }
  __device__ bool AreKeys() const { return shift_ == 0; }

  // Keys that the digits do not cover count as the first or the last.
  __device__ uint32_t operator()(uint32_t key) const {
    return __viaddmin_u32(max(key, covered_.low), -covered_.low, covered_.high - covered_.low) >>
           shift_;
  }

  // Given the range of all the keys.
  __device__ KeyRange RangeOf(uint32_t digit, KeyRange range) const {
    const uint32_t low = covered_.low + (digit << shift_);
    return {digit == (*this)(range.low) ? range.low : low,
            digit == (*this)(range.high) ? range.high : low + (1u << shift_) - 1};
  }

 private:
  int shift_;
  KeyRange covered_;
};

__device__ inline KeyRange Tripled(KeyRange window) {
  const uint32_t width = window.high - window.low;
  return {window.low - min(window.low, width), window.high + min(~window.high, width)};
}

constexpr int kOwnWindowSamples = 4;

// For a warp, from a sample. If most keys are close together, as where one value is very common,
// the window leaves the others out so that each digit is one key.
__device__ inline KeyRange GuessWindow(const uint32_t (&samples)[kOwnWindowSamples]) {
  const auto are_close = [](uint32_t first, uint32_t second) {
    return max(first, second) - min(first, second) < kDigits / 2;
  };
  uint32_t neighbours = 0;
#pragma unroll
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    neighbours += are_close(samples[0], FromLane(samples[0], lane));
  }
  const uint32_t centre = FromLane(samples[0], FirstLaneWithMax(neighbours));

  KeyRange all;
  KeyRange close;
#pragma unroll
  for (const uint32_t key : samples) {
    all = Union(all, {key, key});
    if (are_close(key, centre)) close = Union(close, {key, key});
  }
  all = {WarpMin(all.low), WarpMax(all.high)};
  close = {WarpMin(close.low), WarpMax(close.high)};
  const bool most_are_close = WarpMax(neighbours) > kWarpLanes * 3 / 4;
  return most_are_close && all.high - all.low >= kDigits ? close : all;
}

}  // namespace sortilege::sort
