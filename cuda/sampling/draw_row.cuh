// Draws one of all the kept tokens of a row, in one read of it.
//
// A random number for each token would cost more than the read. So groups of 64 bytes of tokens
// race first, each with the sum of its kept weights, and then the tokens of the winning group. A
// group is a fixed set of indices that is summed in a fixed order, whatever the launch shape and
// the row's alignment.
#pragma once

#include <cstdint>

#include "cuda/common/cluster.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/select/row.cuh"

namespace sortilege::sampling {

constexpr int kNoToken = -1;

// IsKept takes a level and an index.
template <typename Row, typename IsKept>
class RowDraw {
 public:
  __device__ RowDraw(const Row& row, IsKept is_kept, const RandomStream& random)
      : row_(row), is_kept_(is_kept), random_(random) {}

  // The best of this thread's groups; an entrant's key is its group's number.
  __device__ Entrant RaceOwnGroups() const {
    Entrant best = {};
#pragma unroll 1
    for (uint32_t group = Row::Rank() * select::kThreads + threadIdx.x;
         FirstIndex(group) < row_.length(); group += Row::kBlocks * select::kThreads) {
      best.Challenge({ScoreGroup(group), group});
    }
    return best;
  }

  // For all threads of the cluster. The leader's first warp gets the token, or kNoToken for an
  // invalid row.
  __device__ int Finish(Entrant best, RaceStorage& storage,
                        Exchange<Row::kBlocks>& exchange) const {
    best = BlockWinner(best, storage);
    exchange.Announce({best.score, uint32_t(best.key)});
    const uint4 peer = exchange.Listen();
    if (Row::Rank() != select::kLeader || Warp() != 0) return kNoToken;
    best = WarpWinner({peer.x, peer.y});
    return best.score == 0 || best.score == kInvalidScore ? kNoToken : DrawWithinGroup(best.key);
  }

 private:
  using Format = typename Row::Format;

  // An invalid group outscores every other, which is how the leader hears of it.
  static constexpr uint32_t kInvalidScore = UINT32_MAX;

  // A group's vectors lie a warp's width apart, so that the warp's loads coalesce.
  static constexpr int kGroupVectors = 4;
  static constexpr int kGroupTokens = kGroupVectors * Row::kWidth;
  static constexpr int kVectorStride = kWarpLanes * Row::kWidth;
  static_assert(kGroupTokens <= kWarpLanes, "A warp races the tokens of a group");

  __device__ static int FirstIndex(uint32_t group) {
    return group / kWarpLanes * kWarpLanes * kGroupTokens + group % kWarpLanes * Row::kWidth;
  }
  __device__ static int IndexInGroup(uint32_t group, uint32_t member) {
    return FirstIndex(group) + member / Row::kWidth * kVectorStride + member % Row::kWidth;
  }

  __device__ float KeptWeight(uint32_t level, int index) const {
    return is_kept_(level, index) ? Format::Weight(level) : 0.0f;
  }

  __device__ uint32_t ScoreGroup(uint32_t group) const {
    const auto vectors = row_.template LoadByIndex<kGroupVectors>(FirstIndex(group), kVectorStride);
    const float time = random_.WaitingTime(Heat::kGroups, group);

    uint32_t top = 0;
#pragma unroll
    for (int i = 0; i < kGroupVectors; ++i) top = max(top, vectors[i].Max());

    // Large weights are scaled down so that their sum is finite; small ones would lose bits.
    constexpr int kHeadroom = 2 * kGroupTokens;
    const float scale = Format::Weight(top) > 1.0f ? 1.0f / kHeadroom : 1.0f;
    float sum = 0.0f;
#pragma unroll
    for (int member = 0; member < kGroupTokens; ++member) {
      const uint32_t level = vectors[member / Row::kWidth].levels[member % Row::kWidth];
      sum = fmaf(KeptWeight(level, IndexInGroup(group, member)), scale, sum);
    }
    return top <= Format::kTopLevel ? Score(sum, time * scale) : kInvalidScore;
  }

  __device__ int DrawWithinGroup(uint32_t group) const {
    const int index = IndexInGroup(group, Lane() % kGroupTokens);
    const float weight = KeptWeight(row_.LevelAt(index), index);
    const float time = random_.WaitingTime(Heat::kTokens, index);
    return WarpWinner({Score(weight, time), uint32_t(index)}).key;
  }

  const Row& row_;
  const IsKept is_kept_;
  const RandomStream random_;
};

}  // namespace sortilege::sampling
