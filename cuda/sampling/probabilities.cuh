// Probabilities as the selection code reads them; cuda/select/row.cuh explains formats and levels.
//
// The bits of a non-negative float already grow with it. Infinity, NaNs and negative numbers have
// higher bits than any of those, so the largest level of a row tells whether the row is valid.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cuda/std/bit>
#include <type_traits>

namespace sortilege::sampling {

// Adding zero turns -0 into +0, and changes no other number.
template <typename Element>
__device__ uint32_t AddZero(uint32_t elements) {
  if constexpr (std::is_same_v<Element, float>) {
    return __float_as_uint(__uint_as_float(elements) + 0.0f);
  } else {
    using Pair = std::conditional_t<std::is_same_v<Element, __half>, __half2, __nv_bfloat162>;
    using Raw =
        std::conditional_t<std::is_same_v<Element, __half>, __half2_raw, __nv_bfloat162_raw>;
    const Raw sum = Pair(cuda::std::bit_cast<Raw>(elements)) + Pair(0.0f, 0.0f);
    return cuda::std::bit_cast<uint32_t>(sum);
  }
}

template <typename Element, uint32_t kInfinity>
struct Probabilities {
  using Bits = std::conditional_t<sizeof(Element) == 4, uint32_t, uint16_t>;
  static constexpr uint32_t kAbsent = 0;
  static constexpr uint32_t kTopLevel = kInfinity - 1;

  __device__ static uint32_t Levels(uint32_t elements) { return AddZero<Element>(elements); }

  __device__ static bool IsValidRow(uint32_t top) { return top != 0 && top <= kTopLevel; }

  __device__ static float Weight(uint32_t level) {
    return cuda::std::bit_cast<Element>(Bits(level));
  }
};

using Float32Probabilities = Probabilities<float, 0x7f800000>;
using Float16Probabilities = Probabilities<__half, 0x7c00>;
using Bfloat16Probabilities = Probabilities<__nv_bfloat16, 0x7f80>;

}  // namespace sortilege::sampling
