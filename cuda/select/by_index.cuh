// Loads vectors that start at given indices of a row, wherever the row lies in memory. A scan can
// follow the row's alignment, but a sum of floats has to take the same elements every time.
#pragma once

#include <cstdint>

#include "cuda/common/load.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/select/vector.cuh"

namespace sortilege::select {

// 16-bit elements that start in the middle of a word take one more word, and a shift.
template <typename Format, int kCount, bool kIsInside>
__device__ __forceinline__ Batch<Format, kCount> LoadByWord(const typename Format::Bits* elements,
                                                            int length, int start, int lane) {
  using Bits = typename Format::Bits;
  constexpr int kWidth = Vector<Format>::kWidth;
  const int spare = reinterpret_cast<uintptr_t>(elements + start) % sizeof(uint32_t) / sizeof(Bits);
  const int first = Afresh(start - spare + lane * kWidth);
  const int left = Afresh(length - 1 - first);  // After the first.
  const auto* address = reinterpret_cast<const uint32_t*>(Afresh(elements + first));
  uint32_t words[kCount][kVectorWords + 1] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
#pragma unroll
    for (int j = 0; j < kVectorWords + Format::kPerWord - 1; ++j) {
      const int word = i * kWarpLanes * kVectorWords + j;
      const int offset = word * Format::kPerWord;
      const bool is_whole = left >= offset + Format::kPerWord - 1 && (i > 0 || first >= -offset);
      words[i][j] = kIsInside ? address[word] : LoadOr(is_whole, address + word, Format::kAbsent);
    }
  }
  if constexpr (!kIsInside && Format::kPerWord == 2) {
    // A word may hang over an end of the row by one element.
    const uint32_t before = __byte_perm(Format::kAbsent, elements[0], 0x5410);
    const uint32_t after = __byte_perm(elements[length - 1], Format::kAbsent, 0x5410);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int j = 0; j <= kVectorWords; ++j) {
        if (i == 0 && first == -1 - 2 * j) words[i][j] = before;
        if (left == i * kWarpLanes * kWidth + 2 * j) words[i][j] = after;
      }
    }
  }
  Batch<Format, kCount> batch;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
#pragma unroll
    for (int j = 0; j < kVectorWords; ++j) {
      batch[i].words[j] = __funnelshift_r(words[i][j], words[i][j + 1], spare * Format::kBits);
    }
  }
  return batch;
}

// One lane's share of kCount steps of a warp's vectors from `start` on, at any alignment.
// Elements outside the row are absent.
template <typename Format, int kCount>
__device__ __forceinline__ Batch<Format, kCount> LoadByIndex(const typename Format::Bits* elements,
                                                             int length, int start, int lane) {
  using Bits = typename Format::Bits;
  constexpr int kWidth = Vector<Format>::kWidth;
  constexpr int kStride = kWarpLanes * kWidth;
  const int first = Afresh(start + lane * kWidth);
  const Bits* address = Afresh(elements + first);
  const bool is_aligned = ElementsBeforeAlignment(elements + start) == 0;
  const int end = start + kCount * kStride;
  Batch<Format, kCount> batch;
  if (__builtin_expect(is_aligned && start >= 0 && end <= length, true)) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) batch[i] = Vector<Format>::Load(address + i * kStride);
  } else if (is_aligned && (start | length) % kWidth == 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      batch[i] = Vector<Format>::LoadIf(first + i * kStride < length, address + i * kStride);
    }
  } else if (start > 0 && end + 1 < length) {
    batch = LoadByWord<Format, kCount, true>(elements, length, start, lane);
  } else {
    batch = LoadByWord<Format, kCount, false>(elements, length, start, lane);
  }
  return batch;
}

}  // namespace sortilege::select
