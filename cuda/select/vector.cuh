// Elements as selection sees them, 16 bytes at a time.
//
// An element's *level* is an unsigned integer that grows with it, where 0 stands for an element
// that is never selected. A Format extends Packed<Element> with what depends on the levels:
//
//   kAbsent                 A word of elements of level 0.
//   kUsualSpread            More levels than a row's largest thousand span, as a rule.
//   Level(bits)             Of one element.
//   BitsOf(level)           The inverse.
//   Higher(highest, word)   Keeps the element of the higher level in each place of a word.
//
// Levels cost a few instructions each, so the hot loops work on whole words of elements.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/common/load.cuh"
#include "cuda/common/packed.cuh"
#include "cuda/select/shape.h"

namespace sortilege::select {

constexpr int kVectorWords = kVectorBytes / sizeof(uint32_t);

// The bits of a word's element of the highest level.
template <typename Format>
__device__ uint32_t HighestIn(uint32_t word) {
  if constexpr (Format::kPerWord == 2) word = Format::Higher(word, __byte_perm(word, 0, 0x1032));
  return Format::BitsAt(word, 0);
}

template <typename Format>
struct alignas(kVectorBytes) Vector {
  static constexpr int kWidth = kVectorWords * Format::kPerWord;

  uint32_t words[kVectorWords];

  __device__ static Vector Load(const void* address) {
    const uint4 words = cuda::ptx::ld(cuda::ptx::space_global, static_cast<const uint4*>(address));
    return {words.x, words.y, words.z, words.w};
  }

  // Or else absent.
  __device__ static Vector LoadIf(bool condition, const void* address) {
    constexpr uint32_t kAbsent = Format::kAbsent;
    const uint4 words =
        LoadOr(condition, static_cast<const uint4*>(address), {kAbsent, kAbsent, kAbsent, kAbsent});
    return {words.x, words.y, words.z, words.w};
  }

  __device__ uint32_t BitsAt(int element) const {
    // Indexing with a variable would move the words out of registers.
    const uint32_t place = uint32_t(element) / Format::kPerWord;
    const uint64_t first = uint64_t{words[1]} << 32 | words[0];
    const uint64_t second = uint64_t{words[3]} << 32 | words[2];
    return typename Format::Bits((place < 2 ? first : second) >> (element * Format::kBits & 63));
  }

  __device__ uint32_t LevelAt(int element) const { return Format::Level(BitsAt(element)); }

  __device__ uint32_t Higher(uint32_t highest) const {
#pragma unroll
    for (const uint32_t word : words) highest = Format::Higher(highest, word);
    return highest;
  }
};

// The loads that a thread has in flight together.
template <typename Format, int kCount>
struct Batch {
  Vector<Format> vectors[kCount];

  __device__ Vector<Format>& operator[](int i) { return vectors[i]; }
  __device__ const Vector<Format>& operator[](int i) const { return vectors[i]; }
};

template <typename Bits>
__device__ int ElementsBeforeAlignment(const Bits* elements) {
  return -reinterpret_cast<uintptr_t>(elements) % kVectorBytes / sizeof(Bits);
}

// Picks some elements of a vector, with all ones in the place of each.
template <typename Format>
struct Mask {
  uint32_t words[kVectorWords];

  // Bit i for element i.
  __device__ uint32_t ToBits() const {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < kVectorWords; ++i) {
      bits |= words[i] & (Format::kPerWord == 1 ? 1u : 0x20001u) << (i * Format::kPerWord);
    }
    return Format::kPerWord == 1 ? bits : (bits | bits >> 16) & 0xff;
  }

  // Makes the other elements absent.
  __device__ Vector<Format> Apply(Vector<Format> vector) const {
#pragma unroll
    for (int i = 0; i < kVectorWords; ++i) {
      vector.words[i] = vector.words[i] & words[i] | Format::kAbsent & ~words[i];
    }
    return vector;
  }
};

// The elements from a level up. Thresholds compare values, so they mean nothing in a row with NaNs.
template <typename Format>
class LevelThreshold {
 public:
  __device__ explicit LevelThreshold(uint32_t level)
      : least_(Format::BitsOf(level) * Format::kEach) {}

  __device__ uint32_t Reaching(uint32_t word) const { return Format::AtLeast(word, least_); }

  __device__ Mask<Format> Reaching(const Vector<Format>& vector, int /* first_index */ = 0) const {
    Mask<Format> mask;
#pragma unroll
    for (int i = 0; i < kVectorWords; ++i) mask.words[i] = Reaching(vector.words[i]);
    return mask;
  }

 private:
  uint32_t least_;
};

// The elements above a level, and those at it up to an index.
template <typename Format>
class KeyThreshold {
 public:
  __device__ KeyThreshold(uint32_t level, int last_tie)
      : at_(level), above_(level + 1), last_tie_(last_tie) {}

  // Makes the elements that fall short absent.
  __device__ Vector<Format> Keep(Vector<Format> vector, int first_index) const {
    const int ties = last_tie_ + 1 - first_index;
    vector = (ties > 0 ? at_ : above_).Reaching(vector).Apply(vector);
    // The ties end inside one vector of the row at most.
    if (__builtin_expect(ties > 0 && ties < Vector<Format>::kWidth, false)) {
      Mask<Format> mask = above_.Reaching(vector);
#pragma unroll
      for (int i = 0; i < kVectorWords; ++i) {
        mask.words[i] |= __funnelshift_lc(~0u, 0, max(0, ties * Format::kBits - 32 * i));
      }
      vector = mask.Apply(vector);
    }
    return vector;
  }

  __device__ Mask<Format> Reaching(const Vector<Format>& vector, int first_index) const {
    return at_.Reaching(Keep(vector, first_index));
  }

 private:
  LevelThreshold<Format> at_;
  LevelThreshold<Format> above_;
  int last_tie_;
};

}  // namespace sortilege::select
