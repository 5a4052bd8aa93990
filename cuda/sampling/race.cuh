// Drawing by an exponential race.
//
// Give each entrant a waiting time from Exp(1), and score it weight / time. The best score belongs
// to entrant i with probability weight_i / total weight. A time depends only on the row's random
// stream and on the entrant's number, and a maximum does not depend on the order of comparisons,
// so no launch shape can change the winner.
#pragma once

#include <cuda_runtime.h>
#include <curand_philox4x32_x.h>

#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/select/row.cuh"

namespace sortilege::sampling {

// The top byte of the Philox counter. It is never 0, which PyTorch's own kernels use.
enum class Heat : uint32_t { kTokens = 1, kGroups = 2 };

// -log(1 - u), to a relative 3e-6. The fast logarithm is too coarse for small u, where the series
// takes over. log1pf would do too, but it is a longer chain of instructions, with a branch.
__device__ inline float MinusLogOfOneMinus(float u) {
  constexpr float kLog2 = 0.69314718f;
  const float series = u * (1 + u * (1 / 2.f + u * (1 / 3.f + u * (1 / 4.f + u * (1 / 5.f)))));
  const float direct = -kLog2 * __log2f(1 - u);
  return u < 1 / 16.f ? series : direct;
}

struct RandomStream {
  uint64_t seed;
  uint64_t offset;
  uint32_t row;  // 0 where each row has a seed of its own.

  // From 64 random bits, so that a token with 2^-50 of the mass still has its chance. `number` is
  // below 2^24.
  __device__ float WaitingTime(Heat heat, uint32_t number) const {
    const uint4 counter = {uint32_t(offset), uint32_t(offset >> 32), row,
                           uint32_t(heat) << 24 | number};
    const uint4 words = curand_Philox4x32_10(counter, {uint32_t(seed), uint32_t(seed >> 32)});
    // Setting a bit and rounding down keep it strictly between 0 and 1.
    const float uniform = __ull2float_rz(uint64_t{words.x} << 32 | words.y | 1) * 0x1p-64f;
    return MinusLogOfOneMinus(uniform);
  }
};

// A weight over a time, as an integer that grows with it and is 0 only for no weight. The ratio
// outruns the range of a float, so this is a double cut down to 9 bits of exponent and 23 of
// fraction.
__device__ inline uint32_t Score(float weight, float time) {
  constexpr int kDroppedBits = 52 - 23;
  constexpr double kIntoRange = 0x1p256;  // Exponents from -255 to 256 then wrap to 0 to 511.
  return __double_as_longlong(weight * kIntoRange * __fdividef(1.0f, time)) >> kDroppedBits;
}

struct alignas(16) Entrant {
  uint32_t score;  // 0 for no entrant.
  select::Key key;

  // Equal scores go to the larger key.
  __device__ void Challenge(const Entrant& other) {
    if (other.score > score || (other.score == score && other.key > key)) *this = other;
  }
};

__device__ inline Entrant WarpWinner(Entrant entrant) {
  const uint32_t score = WarpMax(entrant.score);
  const select::Key key = entrant.score == score ? entrant.key : 0;
  const uint32_t high = WarpMax(key >> 32);
  const uint32_t low = WarpMax(key >> 32 == high ? uint32_t(key) : 0);
  return {score, select::Key{high} << 32 | low};
}

struct RaceStorage {
  Entrant warps[select::kWarps];
  uint32_t counts[select::kWarps];
};

// For a whole block, with a __syncthreads between calls.
__device__ inline Entrant BlockWinner(Entrant entrant, RaceStorage& storage) {
  entrant = WarpWinner(entrant);
  if (Lane() == 0) storage.warps[Warp()] = entrant;
  __syncthreads();
  return WarpWinner(storage.warps[threadIdx.x % select::kWarps]);
}

}  // namespace sortilege::sampling
