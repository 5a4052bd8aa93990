// Finds exactly what top-p keeps of a whole row, by radix selection on the tokens' masses.
//
// Only the tokens in the current window go to the histogram, so it pays to start with few. The
// first window is a guess from the mass that top-p drops. If that falls short of the goal, the next
// lies below it and nothing is done twice.
#pragma once

#include <cstdint>

#include "cuda/sampling/cut.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/progress.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/sampling/tally.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

template <int kBlocks>
using MassHistogram = select::ClusterHistogram<Mass, kBlocks, 10>;

template <typename Row>
struct NucleusStorage {
  typename MassHistogram<Row::kBlocks>::Storage masses;
  typename Tally<Row, MassHistogram<Row::kBlocks>>::Storage tally;
};

// Among the keys from progress.floor up, after the survey. Notes the kept set in the job, and
// returns the key from which all are sure to be kept.
template <typename Row>
__device__ Key FindNucleus(Job<Row>& job, const Progress& progress, SurveyNotes& notes,
                           NucleusStorage<Row>& storage) {
  using Format = typename Row::Format;
  const Row& row = job.row;
  const auto& top = progress.top;
  const auto& goal = progress.goal;
  const auto weigher = [&] {
    return typename Format::Weigher(ValueOf<Format>(top()), job.sharpness());
  };
  MassHistogram<Row::kBlocks> histogram(storage.masses, job.exchange,
                                        row.address() / select::kVectorBytes);

  const auto fill = [&](const select::Window& window) {
    if constexpr (Format::kAreLogits && Format::kPerWord == 2) {
      Tally<Row, MassHistogram<Row::kBlocks>> tally(job, window, storage.tally);
      if (Uniform(tally.Suits())) {
        job.Report(Detour::kTally);
        tally.Count(notes);
        return tally.Fill(histogram, weigher());
      }
    }
    histogram.Clear();
    SieveTokens(job, notes, window.low, window.low + window.span,
                [&, weight_of = weigher()](Key key, float value) {
                  histogram.Add(window.BinOf(key), MassOf(weight_of(value)));
                });
  };
  const auto slack = [&](const select::Window& bin) {
    if (bin.HasOnlyTies(row) && !ShowsOrder(job, bin)) return kNoGoal;
    return LeastMassFrom(job.WeightOf(bin.low, weigher()));
  };

  // The last kept token outweighs the mean of the dropped ones, in a long tail by far.
  constexpr float kFirstGuess = 16;
  constexpr float kWidening = 1.0f / 32;
  const Mass measured = MassOf(progress.measured());
  float fraction =
      Divide(kFirstGuess * kWeightOfMass * (measured - min(goal(), measured)), row.length());
  const auto& least_kept = job.outcome.least_kept;
  const auto& kept_mass = job.outcome.kept_mass;
  job.NoteKept({row.KeyOf(top(), 0) + 1, 0});
  while (true) {
    const bool has_mass = MassOf(fraction) != 0;
    const uint32_t level = LevelAtFraction<Format>(top(), fraction, job.parameters.temperature());
    const Key low = max(progress.floor(), has_mass ? row.LeastKeyAt(level) : 0);
    fraction *= kWidening;
    if (Uniform(low >= least_kept())) continue;
    if (kept_mass() != 0) job.Report(Detour::kWiderNucleusWindow);
    auto selection =
        select::SelectByRadix(histogram, low, least_kept() - 1, goal() - kept_mass(), fill, slack);
    selection.amount += kept_mass();
    const Cut cut = CutAt(job, selection, goal(), weigher());
    job.NoteKept({cut.bin.low, cut.mass});
    if (Uniform(cut.mass >= goal() || cut.bin.low <= progress.floor())) return cut.LeastSure();
  }
}

}  // namespace sortilege::sampling
