// A variable in shared memory that belongs to one warp, and stands in for a register.
#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "cuda/common/warp.cuh"

namespace sortilege {

// Of four or eight bytes. Each use reads it anew, so the compiler holds nothing of it in between.
template <typename Value>
class WarpVariable {
 public:
  __device__ Value operator()() const { return *static_cast<const volatile Value*>(&value_); }

  // For the whole warp. The first lane stores without a branch, which the compiler could merge into
  // the ones around it and then take them all for divergent.
  __device__ void operator=(Value value) {
    const uint32_t address = __cvta_generic_to_shared(&value_);
    __syncwarp();
    if constexpr (sizeof(Value) == sizeof(uint32_t)) {
      asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; @p st.shared.b32 [%0], %1; }"
                   :
                   : "r"(address), "r"(cuda::std::bit_cast<uint32_t>(value)), "r"(Lane())
                   : "memory");
    } else {
      asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; @p st.shared.b64 [%0], %1; }"
                   :
                   : "r"(address), "l"(cuda::std::bit_cast<uint64_t>(value)), "r"(Lane())
                   : "memory");
    }
    __syncwarp();
  }

 private:
  Value value_;
};

}  // namespace sortilege
