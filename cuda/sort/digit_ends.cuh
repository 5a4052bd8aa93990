// Where the keys of each digit end, once they are in order. Where each digit is one key, that is
// enough to write them all out.
#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "cuda/common/reduce.cuh"
#include "cuda/sort/counters.cuh"
#include "cuda/sort/key_order.cuh"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

using DigitCounts = Counters<kOwnDigits>;

// Lies in shared memory.
class DigitEnds {
 public:
  // For the whole block, with a barrier before.
  __device__ void SumUp(const DigitCounts::Own& own) {
    uint32_t ends[kOwnDigits];
#pragma unroll
    for (int i = 0; i < kOwnDigits; ++i) ends[i] = (i == 0 ? 0 : ends[i - 1]) + own.counts[i];
    sums_.Offer(ends[kOwnDigits - 1]);
    __syncthreads();
    const uint32_t before = sums_.Before(ends[kOwnDigits - 1]);
#pragma unroll
    for (int i = 0; i < kOwnDigits; ++i) ends_[threadIdx.x * kOwnDigits + i] = before + ends[i];
    __syncthreads();
  }

  __device__ uint32_t StartOf(int digit) const { return digit == 0 ? 0 : ends_[digit - 1]; }
  __device__ uint32_t EndOf(int digit) const { return ends_[digit]; }

  // The digit of the key at a place, or the last if there is no such key.
  __device__ int DigitAt(uint32_t place) const {
    int digit = 0;
#pragma unroll
    for (int step = kDigits / 2; step > 0; step /= 2) {
      if (ends_[digit + step - 1] <= place) digit += step;
    }
    return digit;
  }

  // For the whole block. Writes bits_of(digit) at `count` places of the output, from `first` on.
  template <typename Bits, typename BitsOf>
  __device__ void Fill(Bits* output, uint32_t first, uint32_t count, BitsOf bits_of) const {
    constexpr int kWidth = sizeof(uint4) / sizeof(Bits);
    constexpr uint32_t kEach = sizeof(Bits) == sizeof(uint32_t) ? 1 : kBothHalves;
    const int misalignment = reinterpret_cast<uintptr_t>(output + first) / sizeof(Bits) % kWidth;
    int digit = DigitAt(first);
#pragma unroll 1
    for (int start = threadIdx.x * kWidth - misalignment; start < int(count);
         start += kThreads * kWidth) {
      const uint32_t end = first + min(start + kWidth, int(count));
      uint32_t place = first + max(start, 0);
      if (ends_[digit] <= place) digit = DigitAt(place);
      if (end - place == kWidth && end <= ends_[digit]) {
        const uint32_t word = bits_of(digit) * kEach;
        *reinterpret_cast<uint4*>(output + place) = {word, word, word, word};
        continue;
      }
#pragma unroll 1
      for (; place < end; ++place) {
        if (ends_[digit] <= place) digit = place < ends_[digit + 1] ? digit + 1 : DigitAt(place);
        output[place] = bits_of(digit);
      }
    }
  }

 private:
  uint32_t ends_[kDigits];
  WarpResults<kWarps> sums_;
};

}  // namespace sortilege::sort
