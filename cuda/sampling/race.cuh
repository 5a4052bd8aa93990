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

// The last word of the Philox counter. Its top byte is never 0, as it is in PyTorch's own kernels.
struct Ticket {
  uint32_t word;

  __device__ static Ticket OfToken(uint32_t index) { return {1u << 24 | index}; }

  // For this lane, in one of up to 256 stages of a draw from a survey.
  __device__ static Ticket OfDraw(uint32_t draw, uint32_t stage) {
    return {1u << 31 | draw << 13 | stage << 5 | Lane()};
  }
};

// -log(1 - u), to a relative 3e-6. The fast logarithm is too coarse for small u, where the series
// takes over. log1pf would do too, but it is a longer chain of instructions, with a branch.
__device__ inline float MinusLogOfOneMinus(float u) {
  constexpr float kLog2 = 0.69314718f;
  const float series = u * (1 + u * (1 / 2.f + u * (1 / 3.f + u * (1 / 4.f + u * (1 / 5.f)))));
  const float direct = -kLog2 * __log2f(1 - u);
  return u < 1 / 16.f ? series : direct;
}

// One over a waiting time. It takes 64 random bits, so that a token with 2^-50 of the mass still
// has its chance.
__device__ inline float PaceOf(uint32_t high, uint32_t low) {
  // Setting a bit and rounding down keep it strictly between 0 and 1.
  const float uniform = __ull2float_rz(uint64_t{high} << 32 | low | 1) * 0x1p-64f;
  return __fdividef(1.0f, MinusLogOfOneMinus(uniform));
}

struct RandomStream {
  uint64_t seed;
  uint64_t offset;
  uint32_t row;  // 0 where each row has a seed of its own.

  // Two independent ones.
  __device__ float2 Paces(Ticket ticket) const {
    const uint4 counter = {uint32_t(offset), uint32_t(offset >> 32), row, ticket.word};
    const uint4 words = curand_Philox4x32_10(counter, {uint32_t(seed), uint32_t(seed >> 32)});
    return {PaceOf(words.x, words.y), PaceOf(words.z, words.w)};
  }
};

// An integer that grows with weight / time, and is 0 for no weight.
__device__ inline uint32_t Score(float weight, float pace) {
  return __float_as_uint(fabsf(weight * pace));
}

// A race among the lanes of a warp. Equal scores go to the first.
__device__ inline int WinningLane(float weight, float pace) {
  return FirstLaneWithMax(Score(weight, pace));
}

// A token in a race. Equal scores go to the larger key.
struct Entrant {
  uint32_t score;  // 0 for no entrant.
  select::Key key;

  __device__ void Challenge(const Entrant& other) {
    if (other.score > score || (other.score == score && other.key > key)) *this = other;
  }
};

struct Winner {
  __device__ Entrant operator()(Entrant entrant) const {
    const uint32_t score = WarpMax(entrant.score);
    return {score, WarpMax(entrant.score == score ? entrant.key : 0)};
  }
};

}  // namespace sortilege::sampling
