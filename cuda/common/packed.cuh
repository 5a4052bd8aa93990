// Floats as they lie in a 32-bit word: one float32, or two 16-bit ones that an instruction takes
// together.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cuda/std/bit>
#include <type_traits>

#include "cuda/common/dtype.h"

namespace sortilege {

template <Dtype kDtype>
using FloatOf =
    std::conditional_t<kDtype == Dtype::kFloat32, float,
                       std::conditional_t<kDtype == Dtype::kFloat16, __half, __nv_bfloat16>>;

template <typename Element>
struct Packed {
  static constexpr bool kIsSingle = std::is_same_v<Element, float>;
  static constexpr bool kIsHalf = std::is_same_v<Element, __half>;

  using Bits = std::conditional_t<kIsSingle, uint32_t, uint16_t>;
  static constexpr int kBits = 8 * sizeof(Bits);
  static constexpr int kPerWord = 32 / kBits;

  static constexpr uint32_t kSign = 1u << (kBits - 1);
  static constexpr uint32_t kInfinity = kIsSingle ? 0x7f800000 : kIsHalf ? 0x7c00 : 0x7f80;
  static constexpr uint32_t kOctave = kInfinity & -kInfinity;  // Doubling adds this to the bits.

  // Times an element's bits, this fills a word with it.
  static constexpr uint32_t kEach = kIsSingle ? 1 : 0x10001;

  __device__ static uint32_t BitsAt(uint32_t word, int element) {
    return Bits(word >> (element * kBits));
  }

  __device__ static float ValueAt(uint32_t word, int element) {
    if constexpr (kIsSingle) return __uint_as_float(word);
    if constexpr (kIsHalf) return __half2float(__ushort_as_half(BitsAt(word, element)));
    return __uint_as_float(element == 0 ? word << 16 : word & 0xffff0000);
  }

  // The bits of the least element that is at least `value`.
  __device__ static uint32_t RoundUp(float value) {
    if constexpr (kIsSingle) return __float_as_uint(value);
    if constexpr (kIsHalf) return __half_as_ushort(__float2half_ru(value));
    return __bfloat16_as_ushort(__float2bfloat16_ru(value));
  }

  // Two 16-bit elements, each the nearest to its value.
  __device__ static uint32_t Round(float first, float second) {
    if constexpr (kIsHalf) {
      return ToWord(__floats2half2_rn(first, second));
    } else {
      return ToWord(__floats2bfloat162_rn(first, second));
    }
  }

  // Turns -0 into +0, and changes no other number.
  __device__ static uint32_t AddZero(uint32_t word) {
    if constexpr (kIsSingle) {
      return __float_as_uint(__uint_as_float(word) + 0.0f);
    } else {
      return ToWord(ToPair(word) + ToPair(0));
    }
  }

  // NaN where either is.
  __device__ static uint32_t MaxOrNan(uint32_t first, uint32_t second) {
    if constexpr (kIsSingle) {
      float larger;  // CUDA has no name for this instruction.
      asm("max.NaN.f32 %0, %1, %2;"
          : "=f"(larger)
          : "f"(__uint_as_float(first)), "f"(__uint_as_float(second)));
      return __float_as_uint(larger);
    } else {
      return ToWord(__hmax2_nan(ToPair(first), ToPair(second)));
    }
  }

  // For 16-bit elements.
  __device__ static uint32_t Clamp(uint32_t word, uint32_t least, uint32_t most) {
    return ToWord(__hmin2(__hmax2(ToPair(word), ToPair(least)), ToPair(most)));
  }

  __device__ static uint32_t MaxOfBits(uint32_t first, uint32_t second) {
    return kIsSingle ? max(first, second) : __vmaxu2(first, second);
  }

  // All ones in the place of each element that is at least its counterpart.
  __device__ static uint32_t AtLeast(uint32_t word, uint32_t least) {
    if constexpr (kIsSingle) {
      return __uint_as_float(word) >= __uint_as_float(least) ? UINT32_MAX : 0;
    } else {
      return __hge2_mask(ToPair(word), ToPair(least));
    }
  }

 private:
  using Pair = std::conditional_t<kIsHalf, __half2, __nv_bfloat162>;
  using RawPair = std::conditional_t<kIsHalf, __half2_raw, __nv_bfloat162_raw>;

  __device__ static Pair ToPair(uint32_t word) { return cuda::std::bit_cast<RawPair>(word); }
  __device__ static uint32_t ToWord(RawPair pair) { return cuda::std::bit_cast<uint32_t>(pair); }
};

// To a relative 2^-22, and 0 below 2^-126. exp2f spends three more instructions on that range.
__device__ inline float FastExp2(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// To 2 ulp over the whole range of floats. Exact division is a call, which needs spare registers.
__device__ inline float Divide(float numerator, float denominator) {
  float quotient;
  asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(numerator), "f"(denominator));
  return quotient;
}

}  // namespace sortilege
