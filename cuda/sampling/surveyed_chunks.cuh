// A survey's groups as the chunks of a gather, so that a narrow row that has been weighed needs no
// scan. Each group is two chunks.
#pragma once

#include <cstdint>

#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/select/bound.cuh"
#include "cuda/select/by_index.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::sampling {

// It has the methods of select::ScannedChunks.
template <typename Row>
class SurveyedChunks {
 public:
  // Groups are coarser than a scan's chunks, which would loosen the bound of a larger k. And with
  // few tiles, some of the bound's own groups would be empty.
  __device__ static bool Suffice(int k, Tiling tiling) {
    return k <= select::kMaxPivotK && tiling.tile_pieces == 1 &&
           tiling.tiles >= 2 * max(Row::kBlocks, 2);
  }

  __device__ SurveyedChunks(const Job<Row>& job, GroupValues& maxima)
      : job_(job), maxima_(maxima) {}

  __device__ select::ThreadMaxima<Row> ThreadMaxima() const {
    uint32_t level = 0;
#pragma unroll 1
    for (int turn = 0; turn < job_.own_tiles().turns(); ++turn) level = max(level, LevelAt(turn));
    return {level};
  }

  __device__ int Stride() const { return Members<Row>::kStride; }
  __device__ typename Row::Vector VectorAt(int index) const {
    const Row& row = job_.row;
    return select::LoadByWord<Format, 1, false>(row.elements(), row.length(), index, 0)[0];
  }
  __device__ int EdgeIndex() const { return -1; }
  __device__ bool AreRemembered() const { return true; }

  template <typename Visit>
  __device__ void ForEachReaching(uint32_t level, Visit visit) const {
    const auto tiles = job_.own_tiles();
    uint32_t reaching = 0;
#pragma unroll 1
    for (int turn = 0; turn < tiles.turns(); ++turn) reaching |= (LevelAt(turn) >= level) << turn;
    ForEachBit(reaching, [&](int turn) {
#pragma unroll
      for (int step = 0; step < kPieceSteps; step += select::kChunkSteps) {
        visit(Members<Row>::IndexOf(tiles.At(turn), Lane(), step * Row::kWidth));
      }
    });
  }

 private:
  using Format = typename Row::Format;

  __device__ uint32_t LevelAt(int turn) const {
    return Format::Level(Format::RoundUp(maxima_.OwnAt(turn)));
  }

  const Job<Row>& job_;
  GroupValues& maxima_;
};

}  // namespace sortilege::sampling
