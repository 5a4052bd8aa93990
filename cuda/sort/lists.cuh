// Adding to the lists of work that overflow.cuh goes through.
#pragma once

#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {

// Those of one level. Every method is for a warp.
template <typename Shape>
class Lists {
 public:
  __device__ Lists(const Job& job, uint32_t level)
      : parts_(job.parts), share_keys_(job.share_keys), level_(level) {}

  // Keys that lie together and need sorting, as a leaf or a segment.
  __device__ void Add(Span span, KeyRange range) const {
    if (Uniform(span.count > Shape::kCapacity)) {
      const uint32_t segment = AddSegment();
      AddPieces({segment, 0, span.count, span.start});
      Describe(segment, span, range);
    } else if (Lane() == 0 && span.count != 0) {
      parts_.leaves[level_][atomicAdd(&lengths().leaves, 1)] = span;
    }
  }

  // Returns its number. Its pieces and its description have to follow.
  __device__ uint32_t AddSegment() const {
    const uint32_t number = Reserve(lengths().segments, 1);
    Segment& segment = parts_.segments[level_ % 2][number];
#pragma unroll 4
    for (int i = Lane(); i < kDigits / kVectorKeys; i += kWarpLanes) {
      reinterpret_cast<uint4*>(segment.counts)[i] = {};
    }
    return number;
  }

  __device__ void Describe(uint32_t number, Span span, KeyRange window) const {
    if (Lane() != 0) return;
    Segment& segment = parts_.segments[level_ % 2][number];
    segment.span = span;
    segment.window = window;
    segment.range = {};
    segment.low_strays = segment.high_strays = 0;
  }

  // Cuts it into as many as it takes.
  __device__ void AddPieces(const Piece& whole) const {
    const uint32_t full = share_keys_;
    const uint32_t count = (whole.count + full - 1) / full;
    Piece* pieces = parts_.pieces[level_ % 2] + Reserve(lengths().pieces, count);
#pragma unroll 1
    for (uint32_t i = Lane(); i < count; i += kWarpLanes) {
      Piece piece = whole;
      piece.offset += i * full;
      piece.source += i * full;
      piece.count = min(whole.count - i * full, full);
      pieces[i] = piece;
    }
  }

 private:
  __device__ static uint32_t Reserve(uint32_t& length, uint32_t count) {
    return Uniform(Lane() == 0 ? atomicAdd(&length, count) : 0);
  }

  __device__ Level& lengths() const { return parts_.agenda->levels[level_]; }

  const Scratch& parts_;
  const int share_keys_;
  const uint32_t level_;
};

}  // namespace sortilege::sort
