// Visits a row's tokens from some key up, after a survey, at a cost that follows their number.
//
// Each warp queues those of its groups whose maximum reaches the key, and reads them again 32 at a
// time, one to a lane. The last come first, since they are the likeliest to be in a cache still.
#pragma once

#include <cstdint>

#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/survey.cuh"

namespace sortilege::sampling {

constexpr Key kNoCeiling = 0;

// For a warp. Calls visit(members, level, is_new) for each piece of those groups, with the least
// level that may reach the key there. Lanes that have no group left repeat one, which is not new.
template <typename Row, typename Visit>
__device__ __forceinline__ void SieveGroups(const Job<Row>& job, SurveyNotes& notes, Key least,
                                            Key ceiling, Visit visit) {
  const Row& row = job.row;
  const auto tiles = job.own_tiles();
  // Between two ties, the tokens lie in a part of the row.
  const bool are_ties = ceiling != kNoCeiling && row.LevelOf(least) == row.LevelOf(ceiling);
  if (are_ties) job.Report(Detour::kSieveAmongTies);
  const int first_index = are_ties ? row.IndexOf(ceiling) : 0;
  const int last_index = are_ties ? row.IndexOf(least) : INT32_MAX;
  const auto is_wanted = [&](int tile) {
    const int elements = tiles.pieces() * Members<Row>::kPieceElements;
    return tile * elements <= last_index && (tile + 1) * elements > first_index;
  };
  auto& queue = notes.queues[job.warp];
  constexpr uint32_t kCapacity = sizeof(queue) / sizeof(queue[0]);
  uint32_t queued = 0;
#pragma unroll 1
  for (uint32_t left = tiles.turns(), taken = 0; left != 0 || taken < queued; taken += kWarpLanes) {
#pragma unroll 1
    while (left != 0 && queued - taken < kWarpLanes) {
      const int turn = --left;
      const bool reaches =
          is_wanted(tiles.At(turn)) && GroupReaches(row, tiles, turn, notes.maxima, least);
      const uint32_t lanes = LanesWhere(reaches);
      const uint32_t place = queued + __popc(lanes & cuda::ptx::get_sreg_lanemask_lt());
      if (reaches) queue[place % kCapacity] = tiles.At(turn) * kWarpLanes + Lane();
      queued += __popc(lanes);
    }
    if (taken == queued) break;
    __syncwarp();
    const uint32_t group = queue[min(taken + Lane(), queued - 1) % kCapacity];
    __syncwarp();

    const int tile = group / kWarpLanes;
#pragma unroll 1
    for (int piece = 0; piece < tiles.pieces(); ++piece) {
      Members<Row> members(row, tile * tiles.pieces() + piece, group % kWarpLanes);
      visit(members, LeastLevelIn(row, tiles, tile, least), taken + Lane() < queued);
    }
  }
}

// For the whole cluster. Calls visit(key, value) once for each token from `least` up, and to
// `ceiling` if given.
template <typename Row, typename Visit>
__device__ __forceinline__ void SieveTokens(const Job<Row>& job, SurveyNotes& notes, Key least,
                                            Key ceiling, Visit visit) {
  using Format = typename Row::Format;
  using Threshold = select::LevelThreshold<Format>;
  const Row& row = job.row;
  const auto consider = [&](int index) {
    const uint32_t bits = row.BitsAt(index);
    const Key key = row.KeyOf(Format::Level(bits), index);
    if (key >= least && (ceiling == kNoCeiling || key <= ceiling)) {
      visit(key, Format::ValueAt(bits, 0));
    }
  };

  // A short row has so few groups that some lanes would take all its tokens, one after another.
  constexpr int kShortRow = 4 * select::kThreads;
  if (select::kIsSmallBlock && row.length() <= kShortRow) {
#pragma unroll 1
    for (int first = 0; first < row.length(); first += select::kThreads) {
      const int index = first + Afresh(threadIdx.x);
      if (index < row.length()) consider(index);
    }
    return;
  }
  SieveGroups(job, notes, least, ceiling,
              [&](const Members<Row>& members, uint32_t level, bool is_new) {
                uint32_t left = is_new ? members.Reaching(Threshold(level)) : 0;
                if (ceiling != kNoCeiling)
                  left &= ~members.Reaching(Threshold(row.LevelOf(ceiling) + 1));
                ForEachBit(left, [&](int bit) { consider(members.IndexOfBit(bit)); });
              });
}

}  // namespace sortilege::sampling
