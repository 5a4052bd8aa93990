// Maps elements one to one onto unsigned *keys*, whose ascending order is the order asked for.
//
// Flipping the magnitude of each negative float orders the bits as signed integers. That leaves the
// negative NaNs first, so a subtraction wraps them round to the far end, beside the others.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/common/dtype.h"
#include "cuda/common/packed.cuh"

namespace sortilege::sort {

constexpr uint32_t kBothHalves = Packed<__half>::kEach;  // Times 16 bits, this fills a word.

// `Bits` is the unsigned integer as wide as an element.
class KeyOrder {
 public:
  KeyOrder(Dtype dtype, bool is_descending) : KeyOrder(dtype, is_descending, NegativeNans(dtype)) {}

  template <typename Bits = uint32_t>
  __device__ uint32_t KeyOf(uint32_t bits) const {
    return Bits(Fold<Bits>(bits) * direction_ + offset_);
  }

  template <typename Bits = uint32_t>
  __device__ Bits BitsOf(uint32_t key) const {
    return Fold<Bits>((key - offset_) * direction_);
  }

  // Of the two 16-bit elements in a word.
  __device__ uint32_t KeysOfPair(uint32_t pair) const {
    const uint32_t folded = pair ^ (pair >> 15 & kBothHalves) * negative_flip_;
    const uint32_t reverses = direction_ != 1;  // To negate is to complement and add 1.
    return __vadd2(folded ^ -reverses, uint16_t(offset_ + reverses) * kBothHalves);
  }

 protected:
  // The `wrapped` least bit patterns go round to the far end.
  KeyOrder(Dtype dtype, bool is_descending, uint32_t wrapped) : direction_(is_descending ? -1 : 1) {
    const uint32_t sign = 1u << (8 * ElementBytes(dtype) - 1);
    negative_flip_ = dtype == Dtype::kInt32 ? 0 : sign - 1;
    offset_ = is_descending ? ~(sign - wrapped) : sign - wrapped;
  }

  static uint32_t NegativeNans(Dtype dtype) {
    if (dtype == Dtype::kInt32) return 0;
    if (dtype == Dtype::kFloat32) return Packed<float>::kOctave - 1;
    return (dtype == Dtype::kFloat16 ? Packed<__half>::kOctave : Packed<__nv_bfloat16>::kOctave) -
           1;
  }

 private:
  // Its own inverse.
  template <typename Bits>
  __device__ uint32_t Fold(uint32_t bits) const {
    return bits ^ (int32_t{std::make_signed_t<Bits>(bits)} >> 31 & negative_flip_);
  }

  uint32_t direction_;
  uint32_t negative_flip_;
  uint32_t offset_;
};

}  // namespace sortilege::sort
