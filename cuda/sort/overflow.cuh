// Sorts the buckets that were too large for a block, whatever their keys. As a rule there are none.
//
// Such a *segment* is cut into *pieces*, which all the blocks share. They count its keys by digit,
// and then move them. If each digit is one key, the counts are enough to fill the output in.
// Otherwise the segment is split by digit: neighbouring digits that fit a block make a *leaf*, and
// a digit that does not is a segment at the next level. Each level narrows a range by 10 bits.
#pragma once

#include <cstdint>

#include "cuda/sort/block_sort.cuh"
#include "cuda/sort/gather.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/level_keys.cuh"
#include "cuda/sort/piece_counter.cuh"
#include "cuda/sort/piece_mover.cuh"
#include "cuda/sort/queues.cuh"

namespace sortilege::sort {

// Every method is for the whole block.
template <typename Shape>
class OverflowSorter {
 public:
  struct Storage {
    typename BlockSort<Shape>::Storage sort;
    union {
      typename Gather<Shape>::Storage gather;
      typename PieceCounter<Shape>::Storage counter;
      typename PieceMover<Shape>::Storage mover;
    };
    typename TakerFor<Shape, Piece>::Storage pieces;
    typename TakerFor<Shape, Span>::Storage leaves;
  };

  __device__ OverflowSorter(const Job& job, Storage& storage) : job_(job), storage_(storage) {}

  // Once all the buckets have been seen.
  __device__ __forceinline__ void Run() {
    for (uint32_t number = 0;; ++number) {
      Level& level = job_.parts.agenda->levels[number];
      const LevelKeys<Shape> source(job_, storage_.gather, number);
      const uint32_t pieces = Held(level.pieces);
      const uint32_t leaves = Held(level.leaves);
      const auto share_pieces = [&](Queue& queue, auto worker) {
        TakerFor<Shape, Piece> taker(queue, job_.parts.pieces[number % 2], pieces, storage_.pieces);
        taker.Run([&](const Piece& piece) { worker.Run(piece, taker); });
      };

      share_pieces(level.counting, PieceCounter<Shape>(job_, storage_.counter, source));
      // Nothing waits for a leaf, so the blocks that get none go on to the next levels.
      SortLeaves(level.sorting, leaves, source);
      if (pieces == 0) break;
      share_pieces(level.moving,
                   PieceMover<Shape>(job_, storage_.mover, storage_.sort.slots, source));
      Await(level.moving.done, pieces);
    }
  }

 private:
  __device__ __forceinline__ void SortLeaves(Queue& queue, uint32_t leaves,
                                             const LevelKeys<Shape>& source) {
    TakerFor<Shape, Span> taker(queue, job_.parts.leaves[source.level()], leaves, storage_.leaves);
    taker.Run([&](const Span& leaf) {
      Report(job_, Detour::kLeaf);
      // The bulk store may overwrite what other blocks stored plainly.
      cuda::ptx::fence_proxy_async(cuda::ptx::space_global);
      const HeldKeys<Shape> keys = source.Load(leaf, taker);
      BlockSort<Shape>(job_, storage_.sort).SortIntoOutput(keys, Held(leaf.start));
    });
  }

  const Job& job_;
  Storage& storage_;
};

}  // namespace sortilege::sort
