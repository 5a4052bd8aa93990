// Loads from global memory under a condition. Given an `if`, the compiler works out each address
// anew inside it, and a run of such loads takes several times as long to issue.
#pragma once

#include <cstdint>

namespace sortilege {

__device__ inline uint32_t LoadOr(bool condition, const uint32_t* address, uint32_t word) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
               : "+r"(word)
               : "l"(address), "r"(uint32_t{condition}));
  return word;
}

__device__ inline uint4 LoadOr(bool condition, const uint4* address, uint4 words) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)
               : "l"(address), "r"(uint32_t{condition}));
  return words;
}

}  // namespace sortilege
