// Finds exactly what top-p keeps of a whole row, by radix selection on the tokens' masses.
//
// Only the tokens in the current window go to the histogram, so it pays to start with few. The
// first window is a guess from the mass that top-p drops. If that falls short of the goal, the next
// lies below it and nothing is done twice.
//
// In a *flat* row, even the guess has too many tokens to weigh one at a time. Those are counted, by
// tally.cuh, if their levels are few. Otherwise a sample narrows the window to a shortlist.
//
// A tiny row needs none of this, and goes to pairwise_cut.cuh.
#pragma once

#include <cstdint>

#include "cuda/sampling/cut.cuh"
#include "cuda/sampling/cut_estimate.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/pairwise_cut.cuh"
#include "cuda/sampling/progress.cuh"
#include "cuda/sampling/shortlist.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/sampling/tally.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

// Every method is for all threads of the cluster, after the survey.
template <typename Row>
class Nucleus {
 public:
  using Histogram = select::ClusterHistogram<Mass, Row::kBlocks, 10>;

  struct Storage {
    typename Histogram::Storage masses;
    union {
      typename Tally<Row, Histogram>::Storage tally;
      typename CutEstimate<Row>::Storage estimate;
      typename Shortlist<Row>::Storage shortlist;
      typename PairwiseCut<Row>::Storage pairwise;
    };
  };

  __device__ Nucleus(Job<Row>& job, Progress& progress, SurveyNotes& notes, Storage& storage)
      : job_(job),
        progress_(progress),
        notes_(notes),
        storage_(storage),
        shortlist_(job, storage.shortlist) {}

  // Among the keys from progress.floor up. `tiles` are those of the pool's survey. Notes the kept
  // set in the job, and returns the key from which all are sure to be kept.
  __device__ __forceinline__ Key Find(const TileSummary* tiles) {
    constexpr float kWidening = 1.0f / 32;
    const auto& goal = progress_.goal;
    const auto& least_kept = job_.outcome.least_kept;
    const auto& kept_mass = job_.outcome.kept_mass;
    if (PairwiseCut<Row>::Suits(job_.row)) {
      job_.NoteKept(
          PairwiseCut<Row>::Find(job_, progress_.floor(), goal(), weigher(), storage_.pairwise));
      return least_kept();
    }
    job_.NoteKept({job_.row.KeyOf(progress_.top(), 0) + 1, 0});
    ChooseFirstWindow(tiles);
    Histogram histogram(storage_.masses, job_.exchange,
                        job_.FreshRow().address() / select::kVectorBytes);
    while (true) {
      const Key low = LeastKeyOf(progress_.window_weight());
      progress_.window_weight = progress_.window_weight() * kWidening;
      if (Uniform(low >= least_kept())) continue;
      auto selection = select::SelectByRadix(
          histogram, low, least_kept() - 1, goal() - kept_mass(),
          [&](const select::Window& window) { Fill(histogram, window); },
          [&](const select::Window& bin) { return Slack(bin); });
      selection.amount += kept_mass();
      const Cut cut = CutAt(job_, selection, goal(), weigher());
      job_.NoteKept({cut.bin.low, cut.mass});
      if (Uniform(cut.mass >= goal() || cut.bin.low <= progress_.floor())) return cut.LeastSure();
      job_.Report(Detour::kWiderNucleusWindow);
      progress_.is_shortlisted = false;
    }
  }

 private:
  using Format = typename Row::Format;
  static constexpr bool kCanTally = Format::kAreLogits && Format::kPerWord == 2;

  __device__ typename Format::Weigher weigher() const {
    return {ValueOf<Format>(progress_.top()), job_.sharpness()};
  }

  // The least that has that weight, and that the floor allows.
  __device__ Key LeastKeyOf(float weight) const {
    const uint32_t level =
        LevelAtFraction<Format>(progress_.top(), weight, job_.parameters.temperature());
    return max(progress_.floor(), MassOf(weight) != 0 ? job_.row.LeastKeyAt(level) : 0);
  }

  // A window reaches from progress.window_weight up to what is noted as kept.
  __device__ __forceinline__ void ChooseFirstWindow(const TileSummary* tiles) {
    // The last kept token outweighs the mean of the dropped ones, in a long tail by far. A tally
    // costs little more for a wider window, and nor does a short row.
    constexpr float kGuess = 16;
    constexpr float kWideGuess = 4;
    const Mass measured = MassOf(progress_.measured());
    const Mass dropped = measured - min(progress_.goal(), measured);
    const float mean = Divide(kWeightOfMass * dropped, job_.row.length());
    progress_.is_shortlisted = false;
    progress_.window_weight = (IsShort() ? kWideGuess : kGuess) * mean;
    if (!IsFlat(tiles, kGuess * mean)) return;
    if constexpr (kCanTally) {
      progress_.window_weight = kWideGuess * mean;
      const Key low = LeastKeyOf(kWideGuess * mean);
      const Key span = job_.outcome.least_kept() - 1 - low;
      if (Uniform(TallyOf(select::Window::InBins(low, span, Histogram::kBinBits)).Suits())) return;
    }
    MakeShortlist(CutEstimate<Row>::Make(job_.row, weigher(), mean, storage_.estimate));
  }

  __device__ bool IsShort() const { return job_.row.length() <= 2 * CutEstimate<Row>::kSamples; }

  // Whether enough of some evenly spread tiles have a token of that weight. An estimate also needs
  // enough tokens, and a top-p that measures them all.
  __device__ bool IsFlat(const TileSummary* tiles, float weight) const {
    // bfloat16 has so few levels that even the first guess is tallied, as a rule.
    constexpr int kFlatTiles = kCanTally && !Format::kIsHalf ? kWarpLanes : kWarpLanes / 2;
    const Row& row = job_.row;
    const uint32_t top = tiles[Lane() * job_.arguments.tiling.tiles / kWarpLanes].top;
    const bool can_estimate =
        !IsShort() && progress_.pool() == row.LeastKeyAt(1) && MassOf(weight) != 0;
    const bool reaches = can_estimate && row.LeastKeyAt(top) >= LeastKeyOf(weight);
    return __popc(LanesWhere(reaches)) >= kFlatTiles;
  }

  __device__ __forceinline__ void MakeShortlist(WeightRange range) {
    const Row& row = job_.row;
    progress_.window_weight = range.least;
    const Key low = LeastKeyOf(range.least);
    const uint32_t end = max(row.LevelOf(LeastKeyOf(range.most)), row.LevelOf(low) + 1);
    const Mass above = shortlist_.Make(notes_, low, end, weigher());
    if (Uniform(above >= progress_.goal())) {
      job_.Report(Detour::kCutAboveShortlist);
      progress_.floor = row.LeastKeyAt(end);
      return;
    }
    job_.NoteKept({row.LeastKeyAt(end), above});
    job_.Report(shortlist_.IsWhole() ? Detour::kShortlist : Detour::kShortlistOverflow);
    progress_.is_shortlisted = shortlist_.IsWhole();
    __syncthreads();  // After an overflow, a tally may clear the count that others have to read.
  }

  __device__ Tally<Row, Histogram> TallyOf(const select::Window& window) const {
    return {job_, window, storage_.tally};
  }

  __device__ __forceinline__ void Fill(Histogram& histogram, const select::Window& window) {
    const bool is_shortlisted = Uniform(progress_.is_shortlisted());
    if constexpr (kCanTally) {
      auto tally = TallyOf(window);
      if (!is_shortlisted && Uniform(tally.Suits())) {
        job_.Report(Detour::kTally);
        tally.Count(notes_);
        return tally.Fill(histogram, weigher());
      }
    }
    histogram.Clear();
    const auto add = [&, weight_of = weigher()](Key key, float value) {
      histogram.Add(window.BinOf(key), MassOf(weight_of(value)));
    };
    if (is_shortlisted) {
      shortlist_.ForEachIn(window,
                           [&](Key key) { add(key, ValueOf<Format>(job_.row.LevelOf(key))); });
    } else {
      SieveTokens(job_, notes_, window.low, window.low + window.span, add);
    }
  }

  __device__ Mass Slack(const select::Window& bin) const {
    if (bin.HasOnlyTies(job_.row) && !ShowsOrder(job_, bin)) return kNoGoal;
    return LeastMassFrom(job_.WeightOf(bin.low, weigher()));
  }

  Job<Row>& job_;
  Progress& progress_;
  SurveyNotes& notes_;
  Storage& storage_;
  Shortlist<Row> shortlist_;
};

}  // namespace sortilege::sampling
