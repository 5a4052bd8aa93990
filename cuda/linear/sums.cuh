// A warpgroup's part of a tile, as float32 sums in the registers where the tensor cores leave it.
#pragma once

#include "cuda/common/warp.cuh"
#include "cuda/linear/shape.h"

namespace sortilege::linear {

constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpLanes;

// A warp holds two *bands* of left rows, across all the right ones. That makes squares of 8 x 8,
// and a lane has two neighbours along the right factor in each square.
constexpr int kSquareRows = 8;
constexpr int kBands = 2;

template <int kWidth>
struct Sums {
  static constexpr int kSquares = kWidth / kSquareRows;  // In a band.

  float values[kSquares][kBands][2];

  // Calls visit(sum, band, right), with the right row counted from the lane's first.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) {
#pragma unroll
    for (int square = 0; square < kSquares; ++square) {
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        visit(values[square][i / 2][i % 2], i / 2, square * kSquareRows + i % 2);
      }
    }
  }

  // Keeps the compiler from moving work on the sums past this point, in either direction.
  __device__ __forceinline__ void Fence() {
    ForEach([](float& sum, int, int) { asm volatile("" : "+f"(sum)::"memory"); });
  }
};

// These count from the start of the tile.
__device__ inline int LeftRowOfLane(int band) {
  return (Warp() * kBands + band) * kSquareRows + Lane() / 4;
}
__device__ inline int FirstRightRowOfLane() { return Lane() % 4 * 2; }

}  // namespace sortilege::linear
