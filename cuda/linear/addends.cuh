// Adding the bias, and then the residual, to a tile's sums.
#pragma once

#include <cstdint>

#include "cuda/common/packed.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/prefetch.cuh"
#include "cuda/linear/sums.cuh"
#include "cuda/linear/tiles.cuh"

namespace sortilege::linear {

// Beyond the tile, a sum takes the addend of the tile's last row.
template <typename Element, int kWidth>
__device__ __forceinline__ void Add(const SidedTable& table, const Plan& plan, const Tile& tile,
                                    Sums<kWidth>& sums) {
  const char* rows[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    const int left = min(LeftRowOfLane(band), plan.left.rows - 1);
    rows[band] = table.At(tile.left.start + left, tile.right.start);
    __builtin_assume(__isGlobal(rows[band]));
  }
  // Without the fences, the branches would share their additions, and load all addends before them.
  const auto add_each = [&](auto type) {
    const int first = FirstRightRowOfLane();
    sums.ForEach([&](float& sum, int band, int right) {
      const int64_t offset = min(first + right, plan.right.rows - 1) * table.right_stride;
      sum += float(*reinterpret_cast<const decltype(type)*>(rows[band] + offset));
    });
    sums.Fence();
  };

  if (table.is_float32) {
    add_each(float());
  } else if (table.has_pairs) {
    const int first_pair = FirstRightRowOfLane() / 2;
    sums.ForEach([&](float& sum, int band, int right) {
      const auto* pairs = reinterpret_cast<const uint32_t*>(rows[band]) + first_pair;
      sum += Packed<Element>::ValueAt(pairs[right / 2], right % 2);
    });
    sums.Fence();
  } else {
    add_each(Element());
  }
}

// Made before a tile is multiplied, so that its addends need not be waited for afterwards. Wide
// sums leave no registers for them, and they come only as far as L2.
template <typename Element, int kWidth>
class Addends {
 public:
  __device__ __forceinline__ Addends(const Job& job, const Tile& tile) : job_(job), tile_(tile) {
#pragma unroll
    for (int i = 0; i < kAddends; ++i) {
      if constexpr (kAreHeld) {
        // Of all floats, only adding -0 changes none.
        held_[i].ForEach([](float& sum, int, int) { sum = -0.0f; });
        if (job.addends[i].data) Add<Element>(job.addends[i], job.plan, tile, held_[i]);
      } else {
        PrefetchAddend(job.plan, job.addends[i], tile);
      }
    }
  }

  __device__ __forceinline__ void AddTo(Sums<kWidth>& sums) {
    if constexpr (kAreHeld) {
      sums.ForEach([&](float& sum, int band, int right) {
        for (auto& addend : held_) sum += addend.values[right / kSquareRows][band][right % 2];
      });
    } else {
#pragma unroll 1
      for (const SidedTable& table : job_.addends) {
        if (table.data) Add<Element>(table, job_.plan, tile_, sums);
      }
    }
  }

 private:
  static constexpr bool kAreHeld = kWidth <= kMaxWidthOfHeldAddends;

  const Job& job_;
  const Tile& tile_;
  Sums<kWidth> held_[kAddends];
};

}  // namespace sortilege::linear
