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
using MassHistogram = select::ClusterHistogram<Mass, kBlocks, 10>;

struct Nucleus {
  KeptSet kept;
  Key least_sure;  // Tokens from kept.least to just below this are ties, of which some are dropped.
};

// Of a quotient up to 2^24. A 64-bit division would be a call.
__device__ inline uint32_t Quotient(Mass dividend, Mass divisor) {
  uint32_t quotient = Divide(dividend, divisor) * (1 - 0x1p-20f);
  while ((quotient + 1) * divisor <= dividend) ++quotient;
  return quotient;
}

// Among the keys from `floor` up, after the survey. The goal is part of `measured`, or kNoGoal.
template <typename Row>
__device__ Nucleus FindNucleus(Job<Row>& job, Key floor, Mass goal, Mass measured,
                               const WarpVariable<uint32_t>& top, SurveyNotes& notes,
                               typename MassHistogram<Row::kBlocks>::Storage& storage) {
  using Format = typename Row::Format;
  const Row& row = job.row;
  const auto weigher = [&] {
    return typename Format::Weigher(ValueOf<Format>(top()), job.sharpness());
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
    // Ties weigh the same, so a score needs their order only if its token is among them.
    const bool needs_order = job.Filters() || (!job.Draws() && bin.Has(job.ScoredKey()));
    if (!needs_order && bin.HasOnlyTies(row)) return kNoGoal;
    return LeastMassFrom(job.WeightOf(bin.low, weigher()));
  };

  // The last kept token outweighs the mean of the dropped ones, in a long tail by far.
  constexpr float kFirstGuess = 8;
  constexpr float kWidening = 1.0f / 32;
  float fraction =
      Divide(kFirstGuess * kWeightOfMass * (measured - min(goal, measured)), row.length());
  KeptSet kept = {row.KeyOf(top(), 0) + 1, 0};
  while (kept.mass < goal && kept.least > floor) {
    const bool has_mass = MassOf(fraction) != 0;
    const uint32_t level = LevelAtFraction<Format>(top(), fraction, job.parameters.temperature());
    const Key low = max(floor, has_mass ? row.LeastKeyAt(level) : 0);
    fraction *= kWidening;
    if (low >= kept.least) continue;
    if (kept.mass != 0) job.Report(Detour::kWiderNucleusWindow);
    const auto selection =
        select::SelectByRadix(histogram, low, kept.least - 1, goal - kept.mass, fill, slack);
    kept = {selection.least, kept.mass + selection.amount};

    const Mass tie = MassOf(job.WeightOf(kept.least, weigher()));
    if (kept.mass >= goal && tie != 0 && kept.mass - goal >= tie) {
      job.Report(Detour::kSurplusTiesAtCut);
      kept.mass -= Quotient(kept.mass - goal, tie) * tie;
      return {kept, kept.least + selection.bin_span + 1};
    }
  }
  return {kept, kept.least};
}

}  // namespace sortilege::sampling
