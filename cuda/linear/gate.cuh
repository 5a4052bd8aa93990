// The activation of a gated layer.
#pragma once

#include "cuda/common/packed.cuh"
#include "cuda/linear/linear.h"

namespace sortilege::linear {

// Both gates are their input times a sigmoid. The roundings are spelled out, so that the compiler
// cannot fuse them in one way here and in another there.
__device__ inline float Gated(Gate gate, float input, float other) {
  constexpr float kLinear = 1.59576912f;  // Twice the root of 2 / pi.
  constexpr float kCubic = 0.044715f * kLinear;
  constexpr float kLog2OfE = 1.44269504f;
  const float slope = gate == Gate::kSilu ? 1 : fmaf(__fmul_rn(input, input), kCubic, kLinear);
  const float odds = FastExp2(__fmul_rn(__fmul_rn(input, -kLog2OfE), slope));
  return __fmul_rn(__fdividef(input, __fadd_rn(1, odds)), other);
}

}  // namespace sortilege::linear
