// Writing a warpgroup's sums as they are. Unlike 16-bit results, they fill whole sectors of memory
// straight from the registers.
#pragma once

#include <cstdint>

#include "cuda/common/load.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/sums.cuh"
#include "cuda/linear/tiles.cuh"

namespace sortilege::linear {

template <int kWidth>
__device__ __forceinline__ void StoreFloat32(const Job& job, const Tile& tile, Sums<kWidth>& sums) {
  const Plan& plan = job.plan;
  const int first = FirstRightRowOfLane();
  char* rows[kBands];
  uint32_t own_rights[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    const int left = LeftRowOfLane(band);
    const bool is_own = left >= tile.left.first_own && left < plan.left.rows;
    own_rights[band] = is_own ? plan.right.rows - tile.right.first_own : 0;
    rows[band] = job.out.At(int64_t{tile.left.start} + left, tile.right.start) +
                 first * job.out.right_stride;
  }
  const auto is_own = [&](int band, int right) {
    return uint32_t(first + right - tile.right.first_own) < own_rights[band];
  };
  if (job.out.has_pairs) {
    sums.ForEach([&](float sum, int band, int right) {
      if (right % 2 != 0) return;
      StoreIf(is_own(band, right), reinterpret_cast<float2*>(rows[band]) + right / 2,
              {sum, sums.values[right / kSquareRows][band][1]});
    });
    return;
  }
  const int64_t stride = AfreshWide(job.out.right_stride);
  sums.ForEach([&](float sum, int band, int right) {
    StoreIf(is_own(band, right), reinterpret_cast<float*>(rows[band] + right * stride), sum);
  });
}

}  // namespace sortilege::linear
