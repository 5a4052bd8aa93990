// Fills a histogram of masses by counting, where all the tokens in a bin are ties.
//
// Weighing tokens one by one takes a loop in which most lanes idle. But the few hundred levels of a
// bfloat16 nucleus fit the bins, and then a token needs only one increment of a counter, with no
// branch. Each bin is weighed once, afterwards.
#pragma once

#include <cstdint>

#include "cuda/sampling/job.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

// For 16-bit elements. Each level of the window has a bin for each *stretch* of the row's indices.
template <typename Row, typename Histogram>
class Tally {
 public:
  static constexpr int kMaxStretchBits = 8;

  // Each stretch has a counter for each level, and one at either end for the tokens outside.
  struct Storage {
    uint32_t counts[Histogram::kBins + (2 << kMaxStretchBits)];
  };

  __device__ Tally(const Job<Row>& job, const select::Window& window, Storage& storage)
      : job_(job),
        window_(window),
        storage_(storage),
        stretch_bits_(job.row.index_bits() - window.shift),
        below_(job.row.LevelOf(window.low) - 1),
        above_(job.row.LevelOf(window.low + window.span) + 1) {}

  __device__ bool Suits() const {
    const Row& row = job_.row;
    const bool has_whole_levels = window_.low == row.LeastKeyAt(below_ + 1) &&
                                  window_.low + window_.span + 1 == row.LeastKeyAt(above_);
    const bool has_whole_pieces = Members<Row>::kPieceElements >> window_.shift <= 1;
    // On one side of zero, the bits of the elements run in step with their levels.
    const bool has_one_sign = IsPositive() || above_ < kLevelOfZero;
    if (!has_whole_levels || !has_whole_pieces || stretch_bits_ < 0) return false;
    if (has_one_sign && stretch_bits_ <= kMaxStretchBits) return true;
    job_.Report(has_one_sign ? Detour::kNoTallyOfManyStretches : Detour::kNoTallyAcrossZero);
    return false;
  }

  // For the whole block.
  __device__ __forceinline__ void Count(SurveyNotes& notes) {
    constexpr int kCounters = sizeof(Storage) / kCounterBytes;
    static_assert(kCounters % select::kThreads == 0);
#pragma unroll
    for (int i = 0; i < kCounters; i += select::kThreads) storage_.counts[i + threadIdx.x] = 0;
    __syncthreads();

    const uint32_t least = Format::BitsOf(below_) * Format::kEach;
    const uint32_t most = Format::BitsOf(above_) * Format::kEach;
    // A dot product with one of these picks an element of a word, and scales it to an offset.
    const int pick_first = uint8_t(IsPositive() ? kCounterBytes : -kCounterBytes);
    const int pick_second = pick_first << 8;
    const int offset_of_least = __dp2a_lo(int(least), pick_first, 0);
    SieveGroups(job_, notes, window_.low, kNoCeiling,
                [&](const Members<Row>& members, uint32_t, bool is_new) {
                  if (!is_new) return;
                  const uint32_t stretch =
                      uint32_t(job_.row.KeyOf(0, members.IndexAt(0))) >> window_.shift;
                  const int origin = FirstCounterOf(stretch) * kCounterBytes - offset_of_least;
#pragma unroll
                  for (int step = 0; step < kPieceSteps; ++step) {
#pragma unroll
                    for (const uint32_t word : members.vector(step).words) {
                      const int clamped = Format::Clamp(word, least, most);
                      Increment(__dp2a_lo(clamped, pick_first, origin));
                      Increment(__dp2a_lo(clamped, pick_second, origin));
                    }
                  }
                });
    __syncthreads();
  }

  // For the whole block, after Count.
  __device__ void Fill(Histogram& histogram, const typename Job<Row>::Weigher& weigher) const {
#pragma unroll
    for (int first = 0; first < Histogram::kBins; first += select::kThreads) {
      const uint32_t bin = first + threadIdx.x;
      const uint32_t rise = (bin >> stretch_bits_) + 1;
      const uint32_t stretch = bin & ((1 << stretch_bits_) - 1);
      const uint32_t level = below_ + rise;
      const float weight = level < above_ ? weigher(ValueOf<Format>(level)) : 0;
      histogram.Set(bin, storage_.counts[FirstCounterOf(stretch) + rise] * MassOf(weight));
    }
  }

 private:
  using Format = typename Row::Format;
  static constexpr uint32_t kLevelOfZero = Format::kInfinity;
  static constexpr int kCounterBytes = sizeof(uint32_t);

  __device__ bool IsPositive() const { return below_ > kLevelOfZero; }

  __device__ int FirstCounterOf(uint32_t stretch) const {
    return stretch * ((Histogram::kBins >> stretch_bits_) + 2);
  }

  // The lanes that meet at one counter cost no more than one.
  __device__ void Increment(int offset) {
    atomicAdd(reinterpret_cast<uint32_t*>(reinterpret_cast<char*>(storage_.counts) + offset), 1);
  }

  const Job<Row>& job_;
  const select::Window& window_;
  Storage& storage_;
  const int stretch_bits_;
  const uint32_t below_;  // The levels next to the window.
  const uint32_t above_;
};

}  // namespace sortilege::sampling
