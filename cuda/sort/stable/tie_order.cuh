// A key order in which the two zeros are one key, and so are all NaNs. Those keys do not tell an
// element's bits, so a kernel either carries the elements, or reads again each one that IsTie.
#pragma once

#include <cstdint>

#include "cuda/common/packed.cuh"
#include "cuda/sort/key_order.cuh"

namespace sortilege::sort::stable {

class TieOrder : KeyOrder {
 public:
  // With no indices to show ties, the keys stay as sort_values has them everywhere else. With
  // ties, no float has the least or the greatest key.
  TieOrder(Dtype dtype, bool is_descending, bool has_ties)
      : KeyOrder(dtype, is_descending,
                 has_ties && dtype != Dtype::kInt32 ? 1 : NegativeNans(dtype)),
        tied_(has_ties ? dtype : Dtype::kInt32) {}

  template <typename Bits>
  __device__ uint32_t KeyOf(uint32_t bits) const {
    return KeyOrder::KeyOf<Bits>(Tie<Bits>(bits));
  }

  // Of all the elements in a word.
  template <typename Bits>
  __device__ uint32_t KeysOf(uint32_t word) const {
    return sizeof(Bits) == sizeof(word) ? KeyOf<Bits>(word) : KeysOfPair(Tie<Bits>(word));
  }

  // The element with that key, or one of those.
  using KeyOrder::BitsOf;

  // Whether other elements have the same key.
  template <typename Bits>
  __device__ bool IsTie(uint32_t bits) const {
    constexpr uint32_t kNan = Bits(~0u) >> 1;
    return tied_ != Dtype::kInt32 && (bits == 0 || bits == kNan);
  }

 private:
  // Hopper's additions also give every NaN the same bits, the greatest of positive sign.
  template <typename Bits>
  __device__ uint32_t Tie(uint32_t word) const {
    if constexpr (sizeof(Bits) == sizeof(float)) {
      // Given an `if`, the compiler adds in any case and then chooses.
      asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p add.f32 %0, %0, 0f00000000; }"
          : "+r"(word)
          : "r"(uint32_t{tied_ == Dtype::kFloat32}));
    } else {
      if (tied_ == Dtype::kFloat16) word = Packed<__half>::AddZero(word);
      if (tied_ == Dtype::kBfloat16) word = Packed<__nv_bfloat16>::AddZero(word);
    }
    return word;
  }

  Dtype tied_;
};

}  // namespace sortilege::sort::stable
