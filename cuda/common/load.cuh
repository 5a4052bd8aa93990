// Accesses to global memory under a condition. Given an `if`, the compiler works out each address
// anew inside it, and a run of such accesses takes several times as long to issue.
#pragma once

#include <cstdint>

namespace sortilege {

__device__ inline uint32_t LoadOr(bool condition, const uint16_t* address, uint32_t word) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
               : "+r"(word)
               : "l"(address), "r"(uint32_t{condition}));
  return word;
}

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

__device__ inline void StoreIf(bool condition, float* address, float value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f32 [%0], %1; }" ::"l"(address),
               "f"(value), "r"(uint32_t{condition})
               : "memory");
}

__device__ inline void StoreIf(bool condition, float2* address, float2 pair) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.global.v2.f32 [%0], {%1, %2}; }" ::"l"(address),
      "f"(pair.x), "f"(pair.y), "r"(uint32_t{condition})
      : "memory");
}

__device__ inline void StoreIf(bool condition, uint16_t* address, uint16_t value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u16 [%0], %1; }" ::"l"(address),
               "h"(value), "r"(uint32_t{condition})
               : "memory");
}

__device__ inline void StoreIf(bool condition, uint32_t* address, uint32_t word) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%0], %1; }" ::"l"(address),
               "r"(word), "r"(uint32_t{condition})
               : "memory");
}

__device__ inline void StoreIf(bool condition, uint4* address, uint4 words) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(
          address),
      "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w), "r"(uint32_t{condition})
      : "memory");
}

}  // namespace sortilege
