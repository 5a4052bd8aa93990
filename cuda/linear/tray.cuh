// Writing a warpgroup's 16-bit results. They go through a tray in shared memory, which turns the
// tensor cores' layout into rows of the output.
#pragma once

#include <cstdint>
#include <cute/arch/copy_sm90.hpp>

#include "cuda/common/load.cuh"
#include "cuda/common/packed.cuh"
#include "cuda/linear/gate.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/sums.cuh"
#include "cuda/linear/tiles.cuh"

namespace sortilege::linear {

// For the warpgroup. Applies any gate, and rounds.
//
// stmatrix stores whole squares, for which the lanes name the places of the tokens' rows. A gate's
// two inputs are in neighbouring squares, since the halves of the weight came in runs.
template <typename Element, int kWidth>
__device__ __forceinline__ void FillTray(const Job& job, const Sums<kWidth>& sums, char* tray) {
  static_assert(kGateRun == kSquareRows);
  constexpr int kSquares = Sums<kWidth>::kSquares;
  const auto plain = [&](int square, int band) {
    return Packed<Element>::Round(sums.values[square][band][0], sums.values[square][band][1]);
  };
  const auto gated = [&](const float (&inputs)[2], const float (&others)[2]) {
    return Packed<Element>::Round(Gated(job.gate, inputs[0], others[0]),
                                  Gated(job.gate, inputs[1], others[1]));
  };
  const int row_bytes = job.plan.tray_row_bytes;
  const int warp = Warp() % kWarpgroupWarps;
  const int band = warp * kBands + Lane() / kSquareRows % kBands;  // Within the warpgroup.
  const auto place = [&, row = tray + Lane() % kSquareRows * row_bytes](int tokens, int features) {
    return reinterpret_cast<cute::uint128_t*>(row + tokens * kSquareRows * row_bytes) + features;
  };

  if (job.plan.weight_is_left && job.gate == Gate::kNone) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      cute::SM90_U16x4_STSM_T::copy(plain(i, 0), plain(i, 1), *place(i, band));
    }
  } else if (job.plan.weight_is_left) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      cute::SM90_U16x2_STSM_T::copy(gated(sums.values[i][0], sums.values[i][1]), *place(i, warp));
    }
  } else if (job.gate == Gate::kNone) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      cute::SM90_U32x2_STSM_N::copy(plain(i, 0), plain(i, 1), *place(band, i));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kSquares / 2; ++i) {
      const auto& inputs = sums.values[2 * i];
      const auto& others = sums.values[2 * i + 1];
      cute::SM90_U32x2_STSM_N::copy(gated(inputs[0], others[0]), gated(inputs[1], others[1]),
                                    *place(band, i));
    }
  }
}

// The part of a tray that holds a tile's own results, and its place in the output.
class TrayContents {
 public:
  __device__ TrayContents(const Job& job, const Tile& tile, int warpgroup, const char* tray)
      : job_(job), tray_(tray) {
    const Plan& plan = job.plan;
    const int skipped = warpgroup * kWarpgroupRows;
    Range left = {tile.left.start, max(tile.left.first_own - skipped, 0),
                  min(plan.left.rows - skipped, kWarpgroupRows)};
    left.start += skipped;
    const Range right = {tile.right.start, tile.right.first_own, plan.right.rows};
    const Range tokens = plan.weight_is_left ? right : left;
    Range features = plan.weight_is_left ? left : right;
    if (job.gate != Gate::kNone) {
      features = {features.start >> 1, features.first >> 1, features.end >> 1};
    }

    token_stride_ = plan.weight_is_left ? job.out.right_stride : job.out.left_stride;
    feature_stride_ = plan.weight_is_left ? job.out.left_stride : job.out.right_stride;
    features_ = features.end - features.first;
    tokens_ = features_ > 0 ? tokens.end - tokens.first : 0;
    from_ = tokens.first * plan.tray_row_bytes + features.first * kElementBytes;
    to_ = job.out.data + (tokens.start + tokens.first) * token_stride_ +
          (features.start + features.first) * feature_stride_;
    // Has all this worked out here, while there is time to spare, and not where it is used.
    asm volatile("" : "+r"(tokens_), "+r"(features_), "+r"(from_), "+l"(to_));
  }

  // For a team of whole warps.
  __device__ __forceinline__ void Store(int thread, int threads) const {
    if (job_.out_has_vectors) {
      StoreVectors(thread, threads);
    } else {
      StoreElements(thread, threads);
    }
  }

 private:
  // Rows of the tray from `first` to `end`, where row 0 is row `start` of a factor.
  struct Range {
    int64_t start;
    int first;
    int end;
  };

  // A power of two of threads share a token.
  __device__ __forceinline__ void StoreVectors(int thread, int threads) const {
    const int bytes = features_ * kElementBytes;
    const int shift = 32 - __clz(max(bytes / kAlignmentBytes - 1, 0));
    const int byte = (thread & ((1 << shift) - 1)) * kAlignmentBytes;
    Move<uint4>(byte < bytes ? thread >> shift : tokens_, threads >> shift, byte, byte);
  }

  __device__ __forceinline__ void StoreElements(int thread, int threads) const {
#pragma unroll 1
    for (int feature = thread % kWarpLanes; feature < features_; feature += kWarpLanes) {
      Move<uint16_t>(thread / kWarpLanes, threads / kWarpLanes, feature * kElementBytes,
                     feature * feature_stride_);
    }
  }

  // One word from each of some tokens, several at a time.
  template <typename Word>
  __device__ __forceinline__ void Move(int token, int step, int from_byte, int64_t to_byte) const {
    constexpr int kAtOnce = 4;
    const int row_bytes = job_.plan.tray_row_bytes;
    char* to = to_ + token * token_stride_ + to_byte;
#pragma unroll 1
    for (; token < tokens_; token += kAtOnce * step) {
      Word words[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int row = min(token + i * step, tokens_ - 1);
        words[i] = *reinterpret_cast<const Word*>(tray_ + from_ + row * row_bytes + from_byte);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, to += step * token_stride_) {
        StoreIf(token + i * step < tokens_, reinterpret_cast<Word*>(to), words[i]);
      }
    }
  }

  const Job& job_;
  const char* const tray_;
  int from_;
  char* to_;
  int64_t token_stride_;
  int64_t feature_stride_;
  int tokens_;
  int features_;
};

}  // namespace sortilege::linear
