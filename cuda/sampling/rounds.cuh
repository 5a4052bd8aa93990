// Draws under top-k or top-p without finding where the filter cuts.
//
// A round makes a few draws from a pool of tokens that includes all the kept ones. A draw is kept
// if the tokens ahead of it leave room under k or p. The bounds of bracket.cuh tell that for most
// draws, the weight of those tokens for nearly all the rest, and their exact mass for any. If all
// the draws are dropped, the tokens ahead of them are the next pool. The first draw that is kept
// has exactly the filtered distribution.
#pragma once

#include <cstdint>

#include "cuda/sampling/bracket.cuh"
#include "cuda/sampling/draw.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/progress.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/sampling/survey.cuh"

namespace sortilege::sampling {

enum class Verdict { kKept, kDropped, kUnknown };

// Every method is for all threads of the cluster.
template <typename Row>
class Rounds {
 public:
  struct Storage {
    Progress progress[select::kWarps];
    float lane_weights[kDraws][kWarpLanes];
    Key keys[kDraws];
    BracketSums sums;
    Verdict verdicts[kDraws];
  };

  __device__ Rounds(Job<Row>& job, Survey<Row>& survey, Drawer<Row>& drawer, SurveyNotes& notes,
                    Storage& storage)
      : job_(job), survey_(survey), drawer_(drawer), notes_(notes), storage_(storage) {}

  __device__ Progress& progress() const { return storage_.progress[Afresh(job_.warp)]; }

  // Of a survey of the pool.
  __device__ void KeepTotals(const Totals& totals) {
    progress().inbox = totals.tiles - survey_.Inbox(0);
    progress().top = totals.top;
    progress().weight = totals.weight;
    if (drawer_.number() < kDraws) {
      storage_.lane_weights[drawer_.number()][Lane()] = totals.lane_weight;
    }
  }

  __device__ Totals pool_totals() const {
    return {survey_.Inbox(0) + progress().inbox(), progress().top(), progress().weight(), 0,
            drawer_.number() < kDraws ? storage_.lane_weights[drawer_.number()][Lane()] : 0};
  }

  // Notes the drawn key. The drawers have their paces for round 0.
  __device__ __forceinline__ void Run() {
    progress().round = 0;
    while (true) {
      StartRound();
      if (FindKeptDraw()) break;
      PrepareNextRound();
      KeepTotals(survey_.ReadFrom(progress().pool(), progress().top(), notes_));
    }
    job_.outcome.drawn = DrawnKey();
  }

 private:
  using Format = typename Row::Format;

  __device__ void Reach(Route route) {
    job_.outcome.route = Route(max(int(job_.outcome.route()), int(route)));
  }

  __device__ Key DrawnKey() const { return storage_.keys[progress().draw()]; }

  __device__ typename Format::Weigher weigher() const {
    return {ValueOf<Format>(progress().top()), job_.sharpness()};
  }

  __device__ Mass TopPGoal() const { return job_.TopPGoal(MassOf(progress().measured())); }

  // Makes the draws, and leaves the same keys and verdicts in every block.
  __device__ void StartRound() {
    if (drawer_.number() < kDraws) {
      const Key drawn = drawer_.Draw(pool_totals(), progress().pool(), progress().round());
      if (drawn != 0 && Lane() < Row::kBlocks) {
        job_.exchange.Send(Lane(), &storage_.keys[drawer_.number()], drawn);
      }
    }
    if (threadIdx.x < 2 * kDraws) reinterpret_cast<uint32_t*>(&storage_.sums)[threadIdx.x] = 0;
    __syncthreads();
    job_.exchange.Expect(sizeof(storage_.keys));
    job_.exchange.Wait();
    progress().draw = 0;
    if (!job_.Describes()) JudgeByBounds();
  }

  __device__ void JudgeByBounds() {
    constexpr float kWholePool = 0x1p30f;
    const bool counts = !job_.HasTopP();
    const float unit = counts ? 1 : __fdividef(kWholePool, progress().weight());
    Bracket(job_, pool_totals(), notes_, storage_.keys, counts, unit, storage_.sums);
    __syncthreads();
    const auto* sums = reinterpret_cast<const uint32_t*>(&storage_.sums);
    job_.exchange.SumByLane(sums[Lane() % (2 * kDraws)], [&](uint32_t sum) {
      const float least = counts ? sum : __fdividef(sum, unit);
      const float most = __shfl_down_sync(kAllLanes, least, kDraws);
      const float own = counts ? 1 : job_.WeightOf(storage_.keys[Lane() % kDraws], weigher());
      const Verdict verdict = Compare(least, most, own, kBracketError);
      if (Lane() < kDraws) storage_.verdicts[Lane()] = verdict;
    });
  }

  // For a key that has from `least` to `most - surplus` ahead of it. Top-p is defined by the sum
  // of each token's mass, from which weights differ by the relative `error`, and by its rounding.
  __device__ Verdict Compare(float least, float most, float surplus, float error) const {
    const bool has_top_p = job_.HasTopP();
    const float relative = has_top_p ? error : 0;
    const float absolute = has_top_p ? job_.row.length() * kWeightOfMass : 0;
    const float goal = has_top_p ? TopPGoal() * kWeightOfMass : job_.parameters.top_k();
    if (least - (least * relative + absolute) >= goal) return Verdict::kDropped;
    return most + (most * relative + absolute) - surplus < goal ? Verdict::kKept
                                                                : Verdict::kUnknown;
  }

  // Returns false if all the round's draws are dropped.
  __device__ bool FindKeptDraw() {
    for (int draw; (draw = Uniform(progress().draw())) < kDraws; Drop()) {
      const bool is_sure = storage_.keys[draw] >= progress().least_sure();
      const Verdict by_cut = is_sure ? Verdict::kKept : Verdict::kUnknown;
      const Verdict by_bounds = job_.Describes() ? by_cut : storage_.verdicts[draw];
      const bool is_below_floor = storage_.keys[draw] < progress().floor();
      const auto verdict = Verdict(Uniform(int(is_below_floor ? Verdict::kDropped : by_bounds)));
      if (verdict == Verdict::kKept || (verdict == Verdict::kUnknown && IsKept())) return true;
    }
    return false;
  }

  // Reads the groups that have a token ahead of the draw.
  __device__ bool IsKept() {
    Reach(Route::kSieve);
    const Key least = DrawnKey() + 1;
    const auto weight_of = weigher();
    const bool counts = !job_.HasTopP();
    constexpr float kPieceError = 0x1p-19f;  // From a dozen additions.
    uint64_t amount = 0;
    SieveGroups(job_, notes_, least, kNoCeiling, [&](Members<Row>& members, uint32_t, bool is_new) {
      members.Keep(job_.row.ThresholdAt(least));
      const uint64_t own = counts ? __popc(members.Reaching(select::LevelThreshold<Format>(1)))
                                  : MassOf(members.Weight(weight_of));
      if (is_new) amount += own;
    });
    amount = job_.OverCluster(amount, Sum());
    const float ahead = amount * (job_.HasTopP() ? kWeightOfMass : 1);
    const auto verdict =
        Verdict(Uniform(int(amount == 0 ? Verdict::kKept : Compare(ahead, ahead, 0, kPieceError))));
    return verdict == Verdict::kUnknown ? IsKeptExactly() : verdict == Verdict::kKept;
  }

  // For a draw that is too close to the cut for floats. That is rare, so this is plain and slow.
  __device__ bool IsKeptExactly() {
    Reach(Route::kTooCloseToCall);
    const Row& row = job_.row;
    const Key drawn = DrawnKey();
    const auto weight_of = weigher();
    Mass ahead = 0;
#pragma unroll 1
    for (int first = Row::Rank() * select::kThreads; first < row.length();
         first += Row::kStepVectors) {
      const int index = first + threadIdx.x;
      const uint32_t level = row.LevelAt(index);
      const bool is_ahead = level != 0 && row.KeyOf(level, index) > drawn;
      ahead += MassOf(is_ahead ? weight_of(ValueOf<Format>(level)) : 0);
    }
    return Uniform(job_.OverCluster(ahead, Sum()) < TopPGoal());
  }

  // Whatever is behind a dropped draw is dropped too.
  __device__ void Drop() {
    const Key above = DrawnKey() + 1;
    progress().floor = max(above, progress().floor());
    progress().pool = max(above, progress().pool());
    progress().draw = progress().draw() + 1;
  }

  __device__ void PrepareNextRound() {
    Reach(Route::kLaterRound);
    const uint32_t round = progress().round() + 1;
    progress().round = round;
    progress().pool = max(job_.MinPFloor(progress().top()), progress().pool());
    if (drawer_.number() < kDraws) drawer_.Prepare(round);
  }

  Job<Row>& job_;
  Survey<Row>& survey_;
  Drawer<Row>& drawer_;
  SurveyNotes& notes_;
  Storage& storage_;
};

}  // namespace sortilege::sampling
