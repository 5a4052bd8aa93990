// Finds the lanes of a warp that have the same digit, with a vote for each bit.
#pragma once

#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/sort/stable/shape.h"

namespace sortilege::sort::stable {

// Out of the compiler's sight, or it would turn the product below into a logical operation.
static __constant__ uint32_t kMinusOne = UINT32_MAX;

// The lanes whose digit has the same `bit` as this one's. Only in this form does ptxas get all
// the predicates from one instruction, and negate the vote on the pipe that has time to spare.
__device__ __forceinline__ uint32_t LanesAgreeing(uint32_t digit, int bit) {
  uint32_t lanes;
  asm volatile(
      "{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
      "vote.sync.ballot.b32 %0, p, 0xffffffff; @!p mad.lo.u32 %0, %0, %3, %3; }"
      : "=&r"(lanes)
      : "r"(digit), "r"(1u << bit), "r"(kMinusOne));
  return lanes;
}

// The lanes that have the same digit. The match instruction takes a step for each distinct one.
__device__ __forceinline__ uint32_t LanesLike(uint32_t digit) {
  uint32_t lanes = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kRadixBits; bit += 2) {
    constexpr int kAndOfThree = 0x80;
    const uint32_t first = LanesAgreeing(digit, bit);
    const uint32_t second = LanesAgreeing(digit, bit + 1);
    asm("lop3.b32 %0, %0, %1, %2, %3;" : "+r"(lanes) : "r"(first), "r"(second), "n"(kAndOfThree));
  }
  return lanes;
}

}  // namespace sortilege::sort::stable
