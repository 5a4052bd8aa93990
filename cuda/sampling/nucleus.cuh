// Finds exactly what top-p keeps of a whole row, by radix selection on the tokens' masses.
//
// Only the tokens in the current window go to the histogram, so it pays to start with few. The
// first window is a guess from the mass that top-p drops. If that falls short of the goal, the next
// lies below it and nothing is done twice.
#pragma once

#include <cstdint>

#include "cuda/sampling/job.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

template <int kBlocks>
using MassHistogram = select::ClusterHistogram<Mass, kBlocks, 11>;

// Among the keys from `floor` up, after the survey. The goal is part of `measured`, or kNoGoal.
// `top` is read afresh where it is needed, which saves registers.
template <typename Row>
__device__ KeptSet FindNucleus(Job<Row>& job, Key floor, Mass goal, Mass measured,
                               const volatile uint32_t& top, SurveyNotes& notes,
                               typename MassHistogram<Row::kBlocks>::Storage& storage) {
  using Format = typename Row::Format;
  const Row& row = job.row;
  const auto weigher = [&] {
    return typename Format::Weigher(ValueOf<Format>(top), job.sharpness());
  };
  MassHistogram<Row::kBlocks> histogram(storage, job.exchange,
                                        row.address() / select::kVectorBytes);

  const auto fill = [&](const select::Window& window) {
    SieveTokens(job, notes, window.low, window.low + window.span,
                [&, weight_of = weigher()](Key key, float value) {
                  histogram.Add(window.BinOf(key), MassOf(weight_of(value)));
                });
  };
  const auto slack = [&](const select::Window& bin) {
    return LeastMassFrom(job.WeightOf(bin.low, weigher()));
  };

  // The last kept token outweighs the mean of the dropped ones, in a long tail by far.
  constexpr float kFirstGuess = 8;
  constexpr float kWidening = 1.0f / 32;
  float fraction =
      Divide(kFirstGuess * kWeightOfMass * (measured - min(goal, measured)), row.length());
  KeptSet kept = {row.KeyOf(top, 0) + 1, 0};
  while (kept.mass < goal && kept.least > floor) {
    const bool has_mass = MassOf(fraction) != 0;
    const uint32_t level = LevelAtFraction<Format>(top, fraction, job.parameters.temperature());
    const Key low = max(floor, has_mass ? row.LeastKeyAt(level) : 0);
    fraction *= kWidening;
    if (low >= kept.least) continue;
    const auto selection =
        select::SelectByRadix(histogram, low, kept.least - 1, goal - kept.mass, fill, slack);
    kept = {selection.least, kept.mass + selection.amount};
  }
  return kept;
}

}  // namespace sortilege::sampling
