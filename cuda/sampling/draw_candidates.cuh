// Draws one of the k largest keys from candidates that include them all, without sorting.
//
// Take the race's winner, and count the candidates ahead of it. If there are fewer than k, it is
// kept, and so it also wins among the kept. Otherwise every kept key is ahead of it, and the race
// goes on among those. The candidates that are not kept are few and light, so that is rare.
#pragma once

#include <cstdint>

#include "cuda/sampling/race.cuh"
#include "cuda/select/gather.cuh"

namespace sortilege::sampling {

// For a team that is the first warp or the whole block, and that holds all the candidates in its
// registers, kEach to a thread.
template <int kTeam, int kEach>
__device__ select::Key RaceUntilKept(const select::Candidates& candidates, uint32_t count, int k,
                                     RaceStorage& storage) {
  constexpr bool kIsWarp = kTeam == kWarpLanes;
  Entrant own[kEach] = {};
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const uint32_t slot = i * kTeam + threadIdx.x;
    if (slot < count) own[i] = {candidates.tags[slot], candidates.keys[slot]};
  }

  while (true) {
    Entrant best = own[0];
#pragma unroll
    for (int i = 1; i < kEach; ++i) best.Challenge(own[i]);
    const select::Key winner = (kIsWarp ? WarpWinner(best) : BlockWinner(best, storage)).key;

    uint32_t ahead = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const bool is_ahead = own[i].key > winner;
      ahead += is_ahead;
      own[i].score = is_ahead ? own[i].score : 0;
    }
    if ((kIsWarp ? WarpSum(ahead) : BlockSum(ahead, storage.counts)) < k) return winner;
  }
}

// For the whole leader block. The candidates' tags are their scores. The first warp gets the key.
__device__ inline select::Key DrawFromCandidates(const select::Candidates& candidates,
                                                 uint32_t count, int k, RaceStorage& storage) {
  constexpr int kEachLane = 4;
  if (count <= kEachLane * kWarpLanes) {
    return Warp() == 0 ? RaceUntilKept<kWarpLanes, kEachLane>(candidates, count, k, storage) : 0;
  }
  constexpr int kEachThread = select::kMaxCandidates / select::kThreads;
  return RaceUntilKept<select::kThreads, kEachThread>(candidates, count, k, storage);
}

}  // namespace sortilege::sampling
