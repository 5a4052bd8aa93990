// Logits and probabilities as formats, which cuda/select/vector.cuh explains, and as weights.
//
// In both, the elements that make a row invalid have higher levels than any other, so a row's top
// level tells whether it is valid.
//
// A *weight* is an element's probability relative to that of a reference, and is below 2. A *mass*
// is a weight in fixed point. Masses add up to the same sum in any order.
#pragma once

#include <cfloat>
#include <cstdint>

#include "cuda/common/packed.cuh"

namespace sortilege::sampling {

using Mass = uint64_t;

// Rounding 2^24 weights moves a sum by 1.6e-5 of the largest at most, and no sum can overflow.
constexpr float kUnitMass = 0x1.fp38f;

constexpr float kWeightOfMass = 1 / kUnitMass;

constexpr Mass kNoGoal = UINT64_MAX;

__device__ inline Mass MassOf(float weight) { return __float2ull_rn(weight * kUnitMass); }

// No larger element has less mass than this. Its weight may be lower, by the error of FastExp2.
__device__ inline Mass LeastMassFrom(float weight) { return MassOf(weight * (1 - 0x1p-20f)); }

// What a difference of logits, halved, is multiplied by to become a power of two.
struct Sharpness {
  float factor;

  // The limits keep 0 x infinity out of Logits::Weigher.
  __device__ static Sharpness At(float temperature) {
    return {fminf(fmaxf(Divide(Raw().factor, temperature), FLT_TRUE_MIN), FLT_MAX)};
  }

  // At temperature 1: twice the binary logarithm of e.
  __device__ static Sharpness Raw() { return {2.88539008f}; }
};

template <typename Element>
struct Logits : Packed<Element> {
  using Base = Packed<Element>;
  using Base::kInfinity;
  using Base::kSign;

  static constexpr bool kAreLogits = true;
  static constexpr uint32_t kAbsent = (kSign | kInfinity) * Base::kEach;
  static constexpr uint32_t kTopLevel = 2 * kInfinity - 1;
  static constexpr uint32_t kUsualSpread = 2 * Base::kOctave;

  // Both zeros are at kInfinity. A negative NaN wraps around to the top.
  __device__ static uint32_t Level(uint32_t bits) {
    return typename Base::Bits(bits & kSign ? kInfinity + kSign - bits : kInfinity + bits);
  }
  __device__ static uint32_t BitsOf(uint32_t level) {
    return typename Base::Bits(level < kInfinity ? kInfinity + kSign - level : level - kInfinity);
  }
  __device__ static uint32_t Higher(uint32_t highest, uint32_t word) {
    return Base::MaxOrNan(highest, word);
  }

  // The value whose probability is that fraction of `top`'s, rounded up.
  __device__ static float ValueAtFraction(float top, float fraction, float temperature) {
    return __fmaf_ru(temperature, logf(fraction), top);
  }

  // Weighs the elements up to `top`.
  class Weigher {
   public:
    __device__ Weigher(float top, Sharpness sharpness)
        : half_reference_(0.5f * Reference(top)), factor_(sharpness.factor) {}

    __device__ static float Reference(float top) { return fmaxf(top, -FLT_MAX); }

    // Halving costs nothing, and keeps the difference finite.
    __device__ float operator()(float value) const {
      return FastExp2(fmaf(value, 0.5f, -half_reference_) * factor_);
    }

   private:
    float half_reference_;
    float factor_;
  };
};

// The bits of a non-negative float already grow with it, and those of infinity, NaNs and negative
// numbers are higher still.
template <typename Element>
struct Probabilities : Packed<Element> {
  using Base = Packed<Element>;

  static constexpr bool kAreLogits = false;
  static constexpr uint32_t kAbsent = 0;
  static constexpr uint32_t kTopLevel = Base::kInfinity - 1;
  static constexpr uint32_t kUsualSpread = 16 * Base::kOctave;

  __device__ static uint32_t Level(uint32_t bits) { return Base::AddZero(bits); }
  __device__ static uint32_t BitsOf(uint32_t level) { return level; }
  __device__ static uint32_t Higher(uint32_t highest, uint32_t word) {
    return Base::MaxOfBits(highest, Base::AddZero(word));
  }

  __device__ static float ValueAtFraction(float top, float fraction, float /* temperature */) {
    return __fmul_ru(top, fraction);
  }

  // The reference is a power of two, so weighing loses no bits.
  class Weigher {
   public:
    __device__ Weigher(float top, Sharpness) {
      // The inverse has the opposite exponent, and that of 2^127 is subnormal.
      constexpr uint32_t kBitsOfOne = 0x3f800000;
      constexpr uint32_t kBitsOfLeastInverse = 0x00400000;
      const uint32_t inverse = 2 * kBitsOfOne - __float_as_uint(Reference(top));
      inverse_ = __uint_as_float(max(inverse, kBitsOfLeastInverse));
    }

    __device__ static float Reference(float top) {
      return fmaxf(__uint_as_float(__float_as_uint(top) & Packed<float>::kInfinity), FLT_MIN);
    }

    __device__ float operator()(float value) const { return __fmul_rn(value, inverse_); }

   private:
    float inverse_;
  };
};

template <typename Format>
__device__ float ValueOf(uint32_t level) {
  return Format::ValueAt(Format::BitsOf(level), 0);
}

template <typename Format>
__device__ bool IsValidTop(uint32_t level) {
  return level != 0 && level <= Format::kTopLevel;
}

// The least level whose probability is that fraction of the top level's, or more.
template <typename Format>
__device__ uint32_t LevelAtFraction(uint32_t top, float fraction, float temperature) {
  const float value = Format::ValueAtFraction(ValueOf<Format>(top), fraction, temperature);
  return min(max(Format::Level(Format::RoundUp(value)), 1u), top);
}

}  // namespace sortilege::sampling
