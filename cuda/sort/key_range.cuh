// Finding the range of some keys.
#pragma once

#include <cstdint>

#include "cuda/common/reduce.cuh"
#include "cuda/sort/scratch.h"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

// The least and greatest of the threads' ranges. A barrier has to come between two uses.
class RangeFinder {
 public:
  __device__ KeyRange OverBlock(KeyRange own) {
    lows_.Offer(~own.low);
    highs_.Offer(own.high);
    __syncthreads();
    return {~lows_.OverBlock(), highs_.OverBlock()};
  }

 private:
  WarpResults<kWarps, Maximum> lows_;
  WarpResults<kWarps, Maximum> highs_;
};

__device__ inline KeyRange Union(KeyRange first, KeyRange second) {
  return {min(first.low, second.low), max(first.high, second.high)};
}

}  // namespace sortilege::sort
