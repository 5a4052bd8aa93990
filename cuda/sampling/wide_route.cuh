// The route of a row that may keep more tokens than one block can gather.
//
// One read, the survey, weighs the row, and with no filter a draw from that is the token. Min-p
// alone needs only the row's maximum, and then reads what reaches its floor. Top-k and top-p go
// through rounds.cuh, which never finds where they cut.
//
// A job that describes the kept set does find the cut, by radix selection. The rounds then make the
// same draws, and judge them by the cut.
#pragma once

#include <cstdint>

#include "cuda/sampling/draw.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/nucleus.cuh"
#include "cuda/sampling/rounds.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/sampling/survey.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

template <typename Row>
class WideRoute {
 public:
  using CountHistogram =
      select::ClusterHistogram<uint32_t, Row::kBlocks, select::kGatherBinBits - 1>;

  struct Storage {
    SurveyNotes notes;
    TileInboxes inboxes;
    typename Rounds<Row>::Storage rounds;
    DrawPaces paces[kDraws][kWarpLanes];
    union {
      typename CountHistogram::Storage counts;
      typename Nucleus<Row>::Storage nucleus;
    };
  };

  __device__ WideRoute(Job<Row>& job, Storage& storage)
      : job_(job),
        storage_(storage),
        survey_(job, storage.inboxes),
        drawer_(job, storage.notes, storage.paces) {}

  // After a Survey::ReadAll into this storage.
  __device__ __forceinline__ void Run(Weighing weighing) {
    AdmitSuccessor();
    job_.PrefetchNextRow();
    job_.outcome.is_reported_here = Row::Rank() == select::kLeader && drawer_.number() == 0;
    const bool needs_rounds = NeedsRounds();
    if (job_.Draws() && drawer_.number() < (needs_rounds ? kDraws : 1)) drawer_.Prepare(0);
    __syncthreads();
    const bool has_min_p = job_.parameters.min_p() > 0;
    if (!needs_rounds && !has_min_p && !job_.Filters() && drawer_.number() != 0) return;

    const Totals totals = survey_.Collect(weighing);
    if (!IsValidTop<Format>(totals.top)) return;
    job_.outcome.route = Route::kFirstDraw;
    if (job_.Scores()) job_.NoteRawWeight(totals.top, totals.raw_weight);
    if (job_.parameters.top_k() == 1) return TakeFirstMaximum(totals);
    if (!needs_rounds && !has_min_p) return DrawOnce(totals, job_.row.LeastKeyAt(1));
    if (!needs_rounds && (job_.Filters() || MinPKeepsFew(totals))) return RaceTokens(totals.top);
    DrawFromPool(totals);
  }

 private:
  using Format = typename Row::Format;
  using Weigher = typename Format::Weigher;

  __device__ bool NeedsRounds() const { return job_.HasTopP() || job_.parameters.top_k() > 1; }

  // For a greedy row that needed the survey anyway.
  __device__ void TakeFirstMaximum(const Totals& totals) {
    const Key key = drawer_.number() == 0 ? drawer_.FirstMaximum(totals) : 0;
    job_.outcome.route = Route::kGreedy;
    job_.NoteKept({key, MassOf(1)});
    job_.outcome.drawn = key;
    job_.outcome.is_reported_here = key != 0;
  }

  // Where all that was surveyed is kept.
  __device__ __forceinline__ void DrawOnce(const Totals& totals, Key least) {
    job_.NoteKept({least, MassOf(totals.weight)});
    if (!job_.Draws()) return;
    const Key drawn = drawer_.number() == 0 ? drawer_.Draw(totals, least, 0) : 0;
    job_.outcome.drawn = drawn;
    job_.outcome.is_reported_here = drawn != 0;
  }

  // Each token that min-p keeps has at least that share of the top's weight.
  __device__ bool MinPKeepsFew(const Totals& totals) const {
    constexpr float kFew = 8192;
    const float top = ValueOf<Format>(totals.top);
    const float least = job_.parameters.min_p() * Weigher(top, job_.sharpness())(top);
    return Uniform(totals.weight <= kFew * least);
  }

  // For min-p alone, where it keeps few enough tokens that each can have a time of its own.
  __device__ void RaceTokens(uint32_t top) {
    KeptSet kept = {job_.MinPFloor(top), 0};
    if (!job_.Filters()) {
      const Weigher weigher(ValueOf<Format>(top), job_.sharpness());
      Entrant best = {};
      SieveTokens(job_, storage_.notes, kept.least, kNoCeiling, [&](Key key, float value) {
        best.Challenge({job_.ScoreOf(key, weigher), key});
        kept.mass += MassOf(weigher(value));
      });
      job_.outcome.drawn = job_.OverCluster(best, Winner()).key;
      if (job_.Scores()) kept.mass = job_.OverCluster(kept.mass, Sum());
    }
    job_.NoteKept(kept);
  }

  // For all the other filters.
  __device__ __forceinline__ void DrawFromPool(Totals totals) {
    Rounds<Row> rounds(job_, survey_, drawer_, storage_.notes, storage_.rounds);
    Progress& progress = rounds.progress();
    rounds.KeepTotals(totals);
    progress.measured = totals.weight;
    ChoosePool(totals.top, progress);
    if (progress.pool() > job_.row.LeastKeyAt(1)) {
      totals = survey_.ReadFrom(progress.pool(), progress.top(), storage_.notes);
      rounds.KeepTotals(totals);
      if (job_.arguments.order != Order::kJoint) progress.measured = totals.weight;
    }
    if (!NeedsRounds()) {
      job_.Report(Detour::kMinPKeepsMany);
      return DrawOnce(rounds.pool_totals(), progress.pool());
    }
    if (job_.Describes()) FindCut(progress);
    if (job_.Draws()) rounds.Run();
  }

  // The first pool is what top-p measures, unless that is the whole row, which is weighed already.
  __device__ void ChoosePool(uint32_t top, Progress& progress) {
    // Top-k has to be found unless the rounds can test their draws against it.
    const int k = job_.parameters.top_k();
    Key top_k_floor = job_.row.LeastKeyAt(1);
    if (k != 0 && (job_.HasTopP() || job_.Describes())) {
      top_k_floor = select::SelectLargest<CountHistogram>(job_.FreshRow(), k, 0, {1, top},
                                                          storage_.counts, job_.exchange);
    }
    const Key min_p_floor = job_.MinPFloor(progress.top());
    const Key floor = max(top_k_floor, min_p_floor);
    const bool is_sequential = job_.arguments.order == Order::kSequential;
    progress.floor = floor;
    progress.pool = !job_.HasTopP() ? min_p_floor : is_sequential ? top_k_floor : floor;
  }

  // Tells the rounds what is kept.
  __device__ void FindCut(Progress& progress) {
    if (!job_.HasTopP() && !job_.Scores()) return job_.NoteKept({progress.floor(), 0});
    progress.goal = job_.HasTopP() ? job_.TopPGoal(MassOf(progress.measured())) : kNoGoal;
    progress.least_sure = Nucleus<Row>(job_, progress, storage_.notes, storage_.nucleus)
                              .Find(survey_.Inbox(0) + progress.inbox());
    progress.floor = job_.outcome.least_kept();
  }

  Job<Row>& job_;
  Storage& storage_;
  Survey<Row> survey_;
  Drawer<Row> drawer_;
};

}  // namespace sortilege::sampling
