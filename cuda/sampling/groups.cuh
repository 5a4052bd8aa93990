// A row as pieces, tiles and groups.
//
// A *piece* is the 2 KB that a warp loads at once. A *tile* is one piece, or several in a very long
// row, and falls to one warp. A *group* is one lane's part of a tile.
//
// These are fixed sets of indices, whose weights are summed in a fixed order. So each sum is the
// same whatever the launch shape and the row's alignment, although it is a sum of floats.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/select/by_index.cuh"
#include "cuda/select/row.cuh"

namespace sortilege::sampling {

using select::Key;

constexpr int kPieceSteps = 4;
constexpr int kPieceBytes = kPieceSteps * kWarpLanes * select::kVectorBytes;

// The warps of a cluster take tiles in turns. A block has enough turns for a row that it can take
// alone, and two usual blocks have enough for any row.
constexpr int kMaxTurns = select::kMaxRememberedSteps / kPieceSteps;
constexpr int kMaxTiles = 2 * std::max(kMaxTurns * select::kWarps, kWarpLanes);

struct Tiling {
  int tiles;
  int tile_pieces;
};

// Large values crowd at neighbouring indices, so neighbouring tiles go to different blocks.
template <int kBlocks>
class OwnTiles {
 public:
  static constexpr int kStride = select::kWarps * kBlocks;

  __device__ OwnTiles(Tiling tiling, int warp)
      : pieces_(tiling.tile_pieces),
        first_(warp * kBlocks + ClusterRank<kBlocks>()),
        turns_(uint32_t(tiling.tiles - first_ + kStride - 1) / kStride) {}

  __device__ int pieces() const { return pieces_; }
  __device__ int turns() const { return turns_; }
  __device__ int At(int turn) const { return first_ + turn * kStride; }

 private:
  int pieces_;
  int first_;
  int turns_;
};

// A float for each of a block's groups.
struct GroupValues {
  float values[kMaxTurns * select::kThreads];

  __device__ float& OwnAt(int turn) { return values[turn * select::kThreads + threadIdx.x]; }

  template <int kBlocks>
  __device__ float InTile(uint32_t tile) const {
    return values[tile / kBlocks * kWarpLanes + Lane()];
  }
};

// One lane's members of a piece. The lanes are interleaved vector by vector, so the loads coalesce.
template <typename Row>
class Members {
 public:
  using Format = typename Row::Format;
  using Weigher = typename Format::Weigher;
  static constexpr int kCount = kPieceSteps * Row::kWidth;
  static constexpr int kPieceElements = kCount * kWarpLanes;
  static constexpr int kStride = kWarpLanes * Row::kWidth;

  __device__ static int IndexOf(int piece, int lane, uint32_t member) {
    return piece * kPieceElements + lane * Row::kWidth + member / Row::kWidth * kStride +
           member % Row::kWidth;
  }

  // `origin` shifts every index.
  __device__ Members(const Row& row, int piece, int lane, int origin = 0)
      : first_index_(Afresh(origin + IndexOf(piece, lane, 0))),
        vectors_(select::LoadByIndex<Format, kPieceSteps>(row.elements(), row.length(),
                                                          origin + piece * kPieceElements, lane)) {}

  __device__ const typename Row::Vector& vector(int step) const { return vectors_[step]; }
  __device__ int IndexAt(uint32_t member) const { return first_index_ + IndexOf(0, 0, member); }

  __device__ uint32_t Higher(uint32_t highest) const {
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) highest = vectors_[step].Higher(highest);
    return highest;
  }

  // A bit for each member, in the half of the result that it has in its word.
  __device__ uint32_t Reaching(select::LevelThreshold<Format> threshold) const {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint32_t word = vectors_[i / select::kVectorWords].words[i % select::kVectorWords];
      bits |= threshold.Reaching(word) & Format::kEach << i;
    }
    return bits;
  }
  __device__ int IndexOfBit(uint32_t bit) const {
    return IndexAt(bit % kWords * Format::kPerWord + bit / kWords);
  }

  // Makes the members that fall short absent.
  __device__ void Keep(const select::KeyThreshold<Format>& threshold) {
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) {
      vectors_[step] = threshold.Keep(vectors_[step], IndexAt(step * Row::kWidth));
    }
  }

  // By two weighers at once, which share the unpacking.
  __device__ float2 Weights(const Weigher& first, const Weigher& second) const {
    float2 total = {};
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) {
      float2 sum;
#pragma unroll
      for (int i = 0; i < Row::kWidth; ++i) {
        const uint32_t word = vectors_[step].words[i / Format::kPerWord];
        const float value = Format::ValueAt(word, i % Format::kPerWord);
        sum.x = i == 0 ? first(value) : sum.x + first(value);
        sum.y = i == 0 ? second(value) : sum.y + second(value);
      }
      total = step == 0 ? sum : float2{total.x + sum.x, total.y + sum.y};
    }
    return total;
  }

  __device__ float Weight(const Weigher& weigher) const { return Weights(weigher, weigher).x; }

  // Of those that reach the threshold.
  __device__ Mass MassFrom(select::LevelThreshold<Format> threshold, const Weigher& weigher) const {
    Mass mass = 0;
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) {
      const auto kept = threshold.Reaching(vectors_[step]).Apply(vectors_[step]);
#pragma unroll
      for (int i = 0; i < Row::kWidth; ++i) {
        mass += MassOf(
            weigher(Format::ValueAt(kept.words[i / Format::kPerWord], i % Format::kPerWord)));
      }
    }
    return mass;
  }

 private:
  static constexpr int kWords = kPieceSteps * select::kVectorWords;

  int first_index_;
  typename Row::template Batch<kPieceSteps> vectors_;
};

// The least level in a tile that reaches a key. Past the key's own tile, ties do not.
template <typename Row>
__device__ uint32_t LeastLevelIn(const Row& row, OwnTiles<Row::kBlocks> tiles, int tile,
                                 Key least) {
  const int start = tile * tiles.pieces() * Members<Row>::kPieceElements;
  return row.LevelOf(least) + (start > row.IndexOf(least));
}

// Whether this thread's group in that turn may have a key from `least` up.
template <typename Row>
__device__ bool GroupReaches(const Row& row, OwnTiles<Row::kBlocks> tiles, int turn,
                             GroupValues& maxima, Key least) {
  const float value = ValueOf<typename Row::Format>(row.LevelOf(least));
  const bool wins_ties = LeastLevelIn(row, tiles, tiles.At(turn), least) == row.LevelOf(least);
  return maxima.OwnAt(turn) > value || (wins_ties && maxima.OwnAt(turn) == value);
}

}  // namespace sortilege::sampling
