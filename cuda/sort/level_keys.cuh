// Where the keys are at one level of overflow.cuh, and how a block loads them.
//
// They start in the tiles, and then go back and forth between the output and the scratch.
#pragma once

#include <cstdint>

#include "cuda/sort/gather.cuh"
#include "cuda/sort/held_keys.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/queues.cuh"

namespace sortilege::sort {

// The shapes with one run to a thread are for short rows, where a block gets about one item.
template <typename Shape, typename Item>
using TakerFor = Taker<Item, (Shape::kOwnRuns > 1)>;

// Each load is for the whole block, and looks ahead to its next item.
template <typename Shape>
class LevelKeys {
 public:
  __device__ LevelKeys(const Job& job, typename Gather<Shape>::Storage& storage, uint32_t level)
      : job_(job), storage_(storage), level_(level) {}

  __device__ uint32_t level() const { return level_; }
  __device__ uint32_t* target() const { return KeysAt(level_ + 1); }

  __device__ Segment& SegmentOf(const Piece& piece) const {
    return job_.parts.segments[level_ % 2][piece.segment];
  }

  __device__ __forceinline__ HeldKeys<Shape> Load(Span leaf, TakerFor<Shape, Span>& taker) const {
    const HeldKeys<Shape> keys = LoadInOrder(leaf);
    taker.LookAhead([&](Span next) { Prefetch(next); });
    return keys;
  }

  // The gather's storage is free afterwards.
  __device__ __forceinline__ HeldKeys<Shape> Load(const Piece& piece,
                                                  TakerFor<Shape, Piece>& taker) const {
    const HeldKeys<Shape> keys =
        level_ == 0 ? LoadFromTiles(piece) : LoadInOrder({piece.source, piece.count});
    taker.LookAhead([&](const Piece& next) {
      if (level_ != 0) Prefetch({next.source, next.count});
    });
    __syncthreads();
    return keys;
  }

 private:
  __device__ uint32_t* KeysAt(uint32_t level) const {
    return level % 2 == 0 ? job_.parts.keys : static_cast<uint32_t*>(job_.output);
  }

  __device__ __forceinline__ HeldKeys<Shape> LoadFromTiles(const Piece& piece) const {
    const Runs<Shape> runs(job_, piece.bucket, piece.section);
    return Gather<Shape>(job_, storage_, runs).Load(piece.source, Held(piece.count));
  }

  __device__ __forceinline__ HeldKeys<Shape> LoadInOrder(Span span) const {
    HeldKeys<Shape> keys(Held(span.count));
    keys.Load(InOrder(KeysAt(level_) + span.start));
    return keys;
  }

  __device__ void Prefetch(Span span) const {
    const uint32_t* first = KeysAt(level_) + span.start;
    PrefetchIntoL2(first, first + span.count);
  }

  const Job& job_;
  typename Gather<Shape>::Storage& storage_;
  const uint32_t level_;
};

}  // namespace sortilege::sort
