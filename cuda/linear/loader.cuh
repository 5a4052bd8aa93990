// The threads that keep the ring full, by way of the copy engine (TMA). Each loads one factor.
#pragma once

#include <cstdint>
#include <cute/arch/copy_sm90_tma.hpp>

#include "cuda/common/launch.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/ring.cuh"
#include "cuda/linear/tiles.cuh"

namespace sortilege::linear {

// For one thread. The blocks that need the same rows take turns to copy a stage for all of them.
class Loader {
 public:
  __device__ Loader(const Job& job, char* shared, bool is_left)
      : job_(job),
        is_left_(is_left),
        is_weight_(is_left == job.plan.weight_is_left),
        map_(is_left ? &job.left_map : &job.right_map),
        rows_(is_left ? job.plan.left.rows : job.plan.right.rows),
        offset_(is_left ? job.plan.left.offset : job.plan.right.offset),
        sharers_(is_left ? job.plan.right.blocks : job.plan.left.blocks),
        turns_to_wait_(is_left ? TileWalk::RightPlace() : TileWalk::LeftPlace()),
        place_(job.plan, shared) {
    cute::prefetch_tma_descriptor(map_);
#pragma unroll 1
    for (int i = 0; i < sharers_; ++i) {
      const int left_place = is_left ? TileWalk::LeftPlace() : i;
      const int right_place = is_left ? i : TileWalk::RightPlace();
      ranks_ |= 1 << (right_place * job.plan.left.blocks + left_place);
    }
  }

  __device__ __forceinline__ void Run() {
    TileWalk walk(job_.plan);
    int first_row = FirstRow(walk);
    AwaitPredecessor();
    AdmitSuccessor();
    while (true) {
      LoadTile(first_row);
      if (walk.IsAtLast()) break;
      walk.Advance();
      first_row = FirstRow(walk);
    }

    // The block has to stay until its peers have their copies, and have signalled it for the last
    // time.
    if (job_.plan.cluster_blocks() == 1 || !is_left_) return;
#pragma unroll 1
    for (int i = 0; i < job_.plan.stages; ++i, place_.Advance()) AwaitEmpty();
  }

 private:
  __device__ int FirstRow(const TileWalk& walk) const {
    const Tile tile = walk.tile();
    return is_left_ ? tile.left.start : tile.right.start;
  }

  // A new barrier counts as having ended the lap before the first.
  __device__ void AwaitEmpty() const { place_.empty(place_.stage()).wait(place_.parity() ^ 1); }

  // job.cc explains the map's axes.
  __device__ __forceinline__ void LoadTile(int first_row) {
    const Plan& plan = job_.plan;
    const bool is_gated = is_weight_ && job_.gate != Gate::kNone;
    const int row = is_gated ? 0 : first_row;
    const int run = is_gated ? uint32_t(first_row) / (2 * kGateRun) : 0;
    const int slice_bytes = rows_ * kSliceRowBytes;
    using Hint = cute::TMA::CacheHintSm90;
    const bool is_read_once = is_left_ ? plan.left.is_read_once : plan.right.is_read_once;
    const auto hint = uint64_t(is_read_once ? Hint::EVICT_FIRST : Hint::EVICT_NORMAL);
    const auto copy = [&](int depth, int slice, int offset) {
      auto* full = reinterpret_cast<uint64_t*>(&place_.full());
      char* to = place_.memory(place_.stage()) + offset_ + offset;
      if (sharers_ == 1) {
        cute::SM90_TMA_LOAD_5D::copy(map_, full, hint, to, depth, row, 0, run, slice);
      } else {
        cute::SM90_TMA_LOAD_MULTICAST_5D::copy(map_, full, ranks_, hint, to, depth, row, 0, run,
                                               slice);
      }
    };
    const auto for_each_stage = [&](auto copy_stage) {
#pragma unroll 1
      for (int slice = 0; slice < plan.slices; slice += plan.stage_slices, place_.Advance()) {
        AwaitEmpty();
        if (turns_to_wait_-- == 0) {
          turns_to_wait_ = sharers_ - 1;
          copy_stage(slice);
        }
        place_.full().arrive_and_expect_tx(plan.stage_slices * slice_bytes);
      }
    };

    // One copy brings a whole stage, unless the last slice is short.
    if (job_.depth % kSliceDepth == 0) return for_each_stage([&](int slice) { copy(0, slice, 0); });
    for_each_stage([&](int slice) {
#pragma unroll 1
      for (int i = 0; i < plan.stage_slices; ++i) {
        copy((slice + i) * kSliceDepth, 0, i * slice_bytes);
      }
    });
  }

  const Job& job_;
  const bool is_left_;
  const bool is_weight_;
  const CUtensorMap* const map_;
  const int rows_;
  const int offset_;
  const int sharers_;
  int turns_to_wait_;
  uint16_t ranks_ = 0;  // A bit for each sharer.
  RingPlace place_;
};

}  // namespace sortilege::linear
