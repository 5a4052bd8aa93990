// Draws from the tokens that a survey weighed.
//
// A random number for each token would cost more than reading the row. So one warp runs four races
// of 32 entrants: among its lanes, with the weights of their tiles; among the winning lane's tiles;
// among that tile's groups; and among that group's members. The paces depend on none of the
// results, so they are worked out while the survey's summaries are on their way.
#pragma once

#include <cstdint>

#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/sampling/survey.cuh"

namespace sortilege::sampling {

// The most draws that are made at once, each by a warp of its own.
constexpr int kDraws = 4;

// One lane's, in each of the races.
struct alignas(16) DrawPaces {
  float lane;
  float tile;
  float member;  // In the tile's first piece.
  float group;
};

// A warp's part in drawing. The same warps of each block have to take it.
template <typename Row>
class Drawer {
 public:
  __device__ Drawer(const Job<Row>& job, const SurveyNotes& notes,
                    DrawPaces (&paces)[kDraws][kWarpLanes])
      : job_(job), notes_(notes), paces_(paces) {}

  // Which of a round's draws this warp can make. The last warps have the fewest tiles to survey.
  __device__ int number() const { return select::kWarps - 1 - job_.warp; }

  __device__ __forceinline__ void Prepare(uint32_t round) {
    const float2 upper = Paces(round, 0);
    const float2 lower = Paces(round, 1);
    paces_[number()][Lane()] = {upper.x, upper.y, lower.x, lower.y};
  }

  // From a survey of the keys from `least` up. The block that surveyed the winning tile gets the
  // key, and the others 0.
  __device__ __forceinline__ Key Draw(const Totals& totals, Key least, uint32_t round) const {
    const Tiling tiling = job_.arguments.tiling;
    const DrawPaces paces = paces_[number()][Lane()];
    const typename Format::Weigher weigher(ValueOf<Format>(totals.top), job_.sharpness());

    const int own_tile = Lane() * kWarpLanes + WinningLane(totals.lane_weight, paces.lane);
    float tile_weight = 0;
    if (own_tile < tiling.tiles) {
      tile_weight = totals.tiles[own_tile].weight * weigher(totals.tiles[own_tile].reference);
    }
    const uint32_t tile = FromLane(own_tile, WinningLane(tile_weight, paces.tile));
    if (tile % Row::kBlocks != Row::Rank()) return 0;

    const int group = WinningLane(notes_.weights.template InTile<Row::kBlocks>(tile), paces.group);
    Entrant best = {};
    float pace = paces.member;
#pragma unroll 1
    for (int piece = 0;;) {
      const int index = Members<Row>::IndexOf(tile * tiling.tile_pieces + piece, group, Lane());
      const uint32_t bits = job_.row.BitsAt(Lane() < Members<Row>::kCount ? index : -1);
      const Key key = job_.row.KeyOf(Format::Level(bits), index);
      best.Challenge({Score(key >= least ? weigher(Format::ValueAt(bits, 0)) : 0, pace), key});
      if (++piece == tiling.tile_pieces) return Winner()(best).key;
      pace = Paces(round, 1 + piece).x;
    }
  }

  // The row's first maximum, in the same way.
  __device__ Key FirstMaximum(const Totals& totals) const {
    const Tiling tiling = job_.arguments.tiling;
    uint32_t tile = UINT32_MAX;
#pragma unroll
    for (int i = kMaxTiles - kWarpLanes; i >= 0; i -= kWarpLanes) {
      if (i + Lane() < tiling.tiles && totals.tiles[i + Lane()].top == totals.top) {
        tile = i + Lane();
      }
    }
    tile = WarpMin(tile);
    if (tile % Row::kBlocks != Row::Rank()) return 0;

    uint32_t index = UINT32_MAX;
#pragma unroll 1
    for (int piece = tile * tiling.tile_pieces; index == UINT32_MAX; ++piece) {
      const Members<Row> members(job_.row, piece, Lane());
      ForEachBit(members.Reaching(select::LevelThreshold<Format>(totals.top)),
                 [&](int bit) { index = min(index, members.IndexOfBit(bit)); });
      index = WarpMin(index);
    }
    return job_.row.KeyOf(totals.top, index);
  }

 private:
  using Format = typename Row::Format;

  __device__ float2 Paces(uint32_t round, uint32_t stage) const {
    return job_.parameters.Random().Paces(Ticket::OfDraw(round * kDraws + number(), stage));
  }

  const Job<Row>& job_;
  const SurveyNotes& notes_;
  DrawPaces (&paces_)[kDraws][kWarpLanes];
};

}  // namespace sortilege::sampling
