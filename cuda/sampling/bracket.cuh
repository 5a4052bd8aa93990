// Bounds on how much lies ahead of some drawn keys, from what a survey noted and with no read.
//
// A group whose maximum is above a key has at least that maximum ahead of it. The rest of the group
// can be ahead only if it outweighs the key's own token. Where the mass lies in few tokens, as it
// does in a language model's rows, the bounds are close enough to settle nearly every draw.
#pragma once

#include <cstdint>

#include "cuda/sampling/draw.cuh"
#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/survey.cuh"

namespace sortilege::sampling {

// The relative error of the weights here is far below this.
constexpr float kBracketError = 0x1p-13f;

// Counts, or weights in fixed point.
struct BracketSums {
  uint32_t least[kDraws];
  uint32_t most[kDraws];  // Includes the key's own token.
};

// For the whole block. Adds its groups to `sums`, in which a weight of 1 is `unit`.
template <typename Row>
__device__ void Bracket(const Job<Row>& job, const Totals& totals, SurveyNotes& notes,
                        const Key (&keys)[kDraws], bool counts, float unit, BracketSums& sums) {
  using Format = typename Row::Format;
  const auto tiles = job.own_tiles();
  const typename Format::Weigher weigher(ValueOf<Format>(totals.top), job.sharpness());
  const float own_value = ValueOf<Format>(job.row.LevelOf(keys[Lane() % kDraws]));
  float values[kDraws];
  float weights[kDraws];
#pragma unroll
  for (int i = 0; i < kDraws; ++i) {
    values[i] = FromLane(own_value, i);
    weights[i] = weigher(values[i]);
  }

  float least[kDraws] = {};
  float most[kDraws] = {};
#pragma unroll 1
  for (int turn = 0; turn < tiles.turns(); ++turn) {
    const float maximum = notes.maxima.OwnAt(turn);
    const float group = notes.weights.OwnAt(turn) * weigher(totals.tiles[tiles.At(turn)].reference);
    const float rest = fmaf(group, 1 + kBracketError, -weigher(maximum));
    // A maximum that ties with the last key of the pool may lie outside it.
    const float part = counts ? 1 : fminf(weigher(maximum), group);
    const float whole = counts ? tiles.pieces() * Members<Row>::kCount : group;
#pragma unroll
    for (int i = 0; i < kDraws; ++i) {
      if (maximum > values[i]) least[i] += part;
      if (maximum >= values[i]) most[i] += rest >= weights[i] ? whole : part;
    }
  }

  // Rounded outwards. Lane j ends up with word j of the sums.
  uint32_t own = 0;
#pragma unroll
  for (int i = 0; i < kDraws; ++i) {
    const uint32_t warp_least = WarpSum(__float2uint_rd(least[i] * unit));
    const uint32_t warp_most = WarpSum(__float2uint_ru(most[i] * unit));
    if (Lane() % kDraws == i) own = Lane() < kDraws ? warp_least : warp_most;
  }
  if (Lane() < 2 * kDraws) atomicAdd(reinterpret_cast<uint32_t*>(&sums) + Lane(), own);
}

}  // namespace sortilege::sampling
