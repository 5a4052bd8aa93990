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
  __device__ Lists(const Job& job, int level)
      : parts_(job.parts), share_keys_(job.share_keys), level_(level) {}

  // Keys that lie together and need sorting, as a leaf or a segment.
  __device__ void Add(Span span, KeyRange range) const {
    if (Uniform(span.count > Shape::kCapacity)) {
      const uint32_t segment = AddSegment();
      AddPieces(segment, {0, span.count}, 0);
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

  __device__ void Describe(uint32_t number, Span span, KeyRange window, uint32_t bucket = 0) const {
    if (Lane() != 0) return;
    Segment& segment = parts_.segments[level_ % 2][number];
    segment.span = span;
    segment.bucket = bucket;
    segment.window = window;
    segment.range = {};
    segment.low_strays = segment.high_strays = 0;
  }

  // Cuts those keys of a segment that lie in one section into pieces.
  __device__ void AddPieces(uint32_t segment, Span part, uint32_t section) const {
    const uint32_t full = share_keys_;
    const uint32_t count = (part.count + full - 1) / full;
    Piece* pieces = parts_.pieces[level_ % 2] + Reserve(lengths().pieces, count);
#pragma unroll 1
    for (uint32_t i = Lane(); i < count; i += kWarpLanes) {
      const uint32_t skipped = i * full;
      pieces[i] = {segment, part.start + skipped, min(part.count - skipped, full), section,
                   skipped};
    }
  }

 private:
  __device__ static uint32_t Reserve(uint32_t& length, uint32_t count) {
    return Uniform(Lane() == 0 ? atomicAdd(&length, count) : 0);
  }

  __device__ Level& lengths() const { return parts_.agenda->levels[level_]; }

  const Scratch& parts_;
  const int share_keys_;
  const int level_;
};

}  // namespace sortilege::sort
