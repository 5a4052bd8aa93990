// Gives each key its bucket by a curve from the sample, so that the buckets are about equal in
// size.
#pragma once

#include <cstdint>

#include "cuda/common/reduce.cuh"
#include "cuda/sort/job.cuh"
#include "cuda/sort/ruler.cuh"
#include "cuda/sort/sample.cuh"

namespace sortilege::sort {

// The whole block makes one, and then calls TakeSample and FitCurve. A barrier has to follow.
template <typename Shape>
class BucketFinder {
  using Cells = typename Sample<Shape>::Cells;

 public:
  struct Storage {
    union {
      Cells cells;
      Curve<Shape::kOwnCells> curve;
    };
    WarpResults<kWarps> sums;
    RangeFinder range_finder;
  };

  __device__ BucketFinder(const Job& job, Storage& storage) : job_(job), storage_(storage) {
    if (job.sample_blocks == 0) storage.cells.Clear();
  }

  __device__ __forceinline__ void TakeSample() {
    if (job_.sample_blocks != 0) {
      storage_.cells.own() = Cells::OwnOf(job_.parts.findings->cell_counts);
      range_ = Sample<Shape>::WholeRange(job_, storage_.range_finder);
    } else {
      Sample<Shape> sample(job_, 0);
      range_ = sample.Range(storage_.range_finder);
      sample.Count(storage_.cells, range_);
    }
    ruler_ = Sample<Shape>::RulerAcross(range_);
  }

  __device__ __forceinline__ void FitCurve() {
    const typename Cells::Own own = storage_.cells.own();
    storage_.sums.Offer(own.Sum());
    __syncthreads();
    storage_.curve.Fit(own.counts, own.Sum(), storage_.sums);
    storage_.curve.StretchEnds(ruler_(range_.low), ruler_(range_.high));
  }

  __device__ uint32_t operator()(uint32_t key) const {
    return PartOf(storage_.curve(ruler_(min(max(key, range_.low), range_.high))), job_.buckets);
  }

 private:
  const Job& job_;
  Storage& storage_;
  KeyRange range_;
  Ruler ruler_;
};

}  // namespace sortilege::sort
