// Estimates, from a sample of a flat row, between which weights top-p cuts.
//
// The kept mass lies in a few heavy tokens, which a sample misses. But the dropped mass is known
// too, and lies in many light ones. So the sample is added up from its lightest token on, until it
// has its share of that.
//
// Every block takes the same sample, so that they agree without messages. No result depends on it.
#pragma once

#include <cstdint>

#include "cuda/common/reduce.cuh"
#include "cuda/select/histogram.cuh"
#include "cuda/select/row.cuh"

namespace sortilege::sampling {

struct WeightRange {
  float least;
  float most;
};

// Each thread has a bin of weights. Those are in units, of which the dropped mass has kMeanUnits
// for each token of the row.
template <typename Row>
class CutEstimate {
 public:
  static constexpr int kThreadVectors = 2;  // Memory is read in sectors of this size anyway.
  static constexpr int kSamples = select::kThreads * kThreadVectors * Row::kWidth;

  struct Storage {
    uint32_t counts[select::kThreads];
    WarpResults<select::kWarps> sums;
  };

  // For the whole block. The row has more than kSamples tokens, and they drop `mean_weight` each.
  __device__ static WeightRange Make(const Row& row, const typename Row::Format::Weigher& weigher,
                                     float mean_weight, Storage& storage) {
    const float unit = mean_weight / kMeanUnits;
    CountSample(row, weigher, __fdividef(1, unit), storage);

    const uint32_t own = storage.counts[threadIdx.x] * UnitsAt(threadIdx.x + 0.5f);
    storage.sums.Offer(own);
    __syncthreads();
    const float surplus = float(storage.sums.Before(own)) - kDroppedUnits;  // Of the lighter bins.
    const int dropped_bins = __syncthreads_count(surplus + own < -Error(UnitsAt(threadIdx.x)));
    const int unkept_bins = __syncthreads_count(surplus < Error(UnitsAt(dropped_bins)));
    return {unit * UnitsAt(dropped_bins),
            unkept_bins == select::kThreads ? 1 : unit * UnitsAt(unkept_bins)};
  }

 private:
  using Format = typename Row::Format;

  static constexpr float kMeanUnits = 64;
  static constexpr float kDroppedUnits = kMeanUnits * kSamples;

  // The bins cover 2^kOctaveBits octaves from 1 unit up, in even steps of a float's bits.
  static constexpr int kOctaveBits = 4;
  static constexpr int kBinShift = 23 + kOctaveBits - select::kThreadBits;
  static constexpr int kBitsOfOne = 0x3f800000;

  __device__ static float UnitsAt(float bin) {
    return __int_as_float(kBitsOfOne + int(bin * (1 << kBinShift)));
  }

  // How far the sample's dropped units may be off, if each dropped token has less than `cut`.
  __device__ static float Error(float cut) {
    constexpr float kDeviations = 2.5;  // Of a sum of tokens that all had so much.
    return kDeviations * cut * kDroppedUnits * rsqrtf(cut * kDroppedUnits);
  }

  __device__ static void CountSample(const Row& row, const typename Format::Weigher& weigher,
                                     float units_in_one, Storage& storage) {
    constexpr int kRun = kThreadVectors * Row::kWidth;
    const int head = select::ElementsBeforeAlignment(row.elements());
    const uint32_t runs = uint32_t(row.length() - head) / kRun;
    const int first = head + Afresh(threadIdx.x) * runs / select::kThreads * kRun;
    typename Row::template Batch<kThreadVectors> vectors;
#pragma unroll
    for (int i = 0; i < kThreadVectors; ++i) vectors[i] = row.BodyVectorAt(first + i * Row::kWidth);
    storage.counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const uint32_t bits = vectors[i / Row::kWidth].BitsAt(i % Row::kWidth);
      const float units = weigher(Format::ValueAt(bits, 0)) * units_in_one;
      const int bin = (__float_as_int(units) - kBitsOfOne) >> kBinShift;
      atomicAdd(&storage.counts[__vimin_s32_relu(bin, select::kThreads - 1)], 1);
    }
    __syncthreads();
  }
};

}  // namespace sortilege::sampling
