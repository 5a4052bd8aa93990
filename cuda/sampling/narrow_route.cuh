// The route of a row whose k is at most 1,024.
//
// One read gives a lower bound on the k-th largest value. The few tokens that reach it go to the
// leader block, which applies the filters to them and draws. For k = 1 the read alone is enough.
#pragma once

#include <cstdint>

#include "cuda/sampling/candidates.cuh"
#include "cuda/sampling/cut.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/sorted.cuh"
#include "cuda/select/bound.cuh"
#include "cuda/select/gather.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::sampling {

template <typename Row>
class NarrowRoute {
 public:
  // What has to outlast a survey, or is written by peers while this block may still be in one.
  struct LastingStorage {
    select::BoundStorage<Row::kBlocks> bound;
    select::GatherCounters counters;
    Mass whole_mass;  // For joint top-p.

    // For the whole block, before JoinCluster.
    __device__ void Open() {
      bound.Open();
      if (threadIdx.x == select::kThreads - 1) counters = {};
    }
  };

  struct Storage {
    union {
      select::ChunkMaxima chunks;
      SortedStorage sorted;
      CandidateHistograms histograms;
    };
    union {
      select::BoundBins bins;
      select::GatherStorage<Row::kBlocks> gather;
    };
  };

  __device__ NarrowRoute(Job<Row>& job, Storage& storage, LastingStorage& lasting, int k)
      : job_(job), storage_(storage), lasting_(lasting), k_(k) {}

  template <typename CatchUp>
  __device__ __forceinline__ void ScanAndRun(const select::ScanBatch<Row>& first_batch,
                                             CatchUp catch_up) {
    const auto maxima = select::ScanRow(job_.row, first_batch, storage_.chunks);
    Run(maxima, select::ScannedChunks<Row>{job_.row, storage_.chunks}, catch_up);
  }

  // After the row's first read. Calls `catch_up` while the first messages travel. That returns
  // false if a filter is NaN.
  template <typename Chunks, typename CatchUp>
  __device__ __forceinline__ void Run(const select::ThreadMaxima<Row>& maxima, const Chunks& chunks,
                                      CatchUp catch_up) {
    const Row& row = job_.row;
    AdmitSuccessor();

    // A greedy row that is surveyed does not come here.
    const bool is_greedy = !Format::kSurveysEveryRow && k_ == 1 && chunks.AreRemembered();
    bool has_nan = false;
    const auto meanwhile = [&] { has_nan = !catch_up(); };
    select::LevelRange range = {};
    if (is_greedy) {
      const Key own = select::LargestKeyOfWarp(row, maxima, storage_.chunks);
      const Key largest = job_.reducer.OverCluster(job_.exchange, own, Maximum(), meanwhile);
      job_.outcome.drawn = largest;
      job_.NoteKept({largest, MassOf(1)});
      range.top = row.LevelOf(largest);
    } else {
      range = select::BoundRow(maxima, k_, lasting_.bound, storage_.bins, job_.exchange, meanwhile,
                               [&] { job_.Report(Detour::kBoundInLaterPass); });
    }
    job_.PrefetchNextRow();
    if (has_nan || !IsValidTop<Format>(range.top)) return;
    if (is_greedy) {
      job_.outcome.route = Route::kGreedy;
      return;
    }

    const Weigher weigher(ValueOf<Format>(range.top), job_.sharpness());
    const auto score = [&](Key key) { return job_.Draws() ? job_.ScoreOf(key, weigher) : 0; };
    const select::Gathered gathered =
        select::Gather(row, storage_.gather, lasting_.counters, job_.exchange)
            .Run(k_, range, maxima, chunks, score);
    job_.outcome.route = gathered.overflowed ? Route::kRadixThenGather : Route::kGather;
    if (Row::Rank() != select::kLeader) return;

    Decide(gathered, range.top, weigher);
  }

 private:
  using Format = typename Row::Format;
  using Weigher = typename Format::Weigher;

  // For the leader block.
  __device__ void Decide(select::Gathered gathered, uint32_t top, const Weigher& weigher) {
    using HeldByWarp = HeldCandidates<Row, true>;
    const select::Candidates& candidates = storage_.gather.candidates;
    const bool only_counts = !job_.HasTopP() && !job_.Describes();
    if (only_counts && gathered.count <= HeldByWarp::kCapacity) {
      if (job_.warp != 0) return;
      const HeldByWarp held(job_, candidates, gathered, top, weigher);
      job_.outcome.drawn = RaceWithinK(held, job_.MinPFloor(top));
    } else if (gathered.count <= kMaxSortedCandidates && k_ <= SortedCandidates<Row, 2>::kMaxK) {
      DecideSorted<2>(gathered.count, top, weigher);
    } else if (gathered.count <= kMaxSortedCandidates && k_ <= SortedCandidates<Row, 4>::kMaxK) {
      job_.Report(Detour::kSortFourToALane);
      DecideSorted<4>(gathered.count, top, weigher);
    } else {
      job_.Report(Detour::kDecideAmongMany);
      DecideAmongMany({job_, candidates, gathered, top, weigher}, weigher, job_.MinPFloor(top));
    }
  }

  template <int kEachLane>
  __device__ void DecideSorted(uint32_t count, uint32_t top, const Weigher& weigher) {
    SortedCandidates<Row, kEachLane> sorted(job_, storage_.gather.candidates, count, k_, weigher,
                                            storage_.sorted);
    if (job_.warp == 0) sorted.Decide(job_.MinPFloor(top), lasting_.whole_mass);
  }

  template <typename Held>
  __device__ Key RaceWithinK(const Held& held, Key floor) const {
    return held.Race(floor, ByCount(), [&](uint32_t ahead) { return ahead < k_; });
  }

  // `floor` is that of min-p.
  __device__ void DecideAmongMany(const HeldCandidates<Row, false>& held, const Weigher& weigher,
                                  Key floor) {
    const bool has_top_p = job_.HasTopP();
    if (!has_top_p && !job_.Describes()) {
      job_.outcome.drawn = RaceWithinK(held, floor);
      return;
    }

    // Both selections stop at the level of their cut, as cut.cuh explains.
    const auto count_slack = [&](const select::Window& bin) {
      return bin.HasOnlyTies(job_.row) ? UINT32_MAX : 1;
    };
    const auto top_k = held.Select(ByCount(), k_, count_slack, storage_.histograms);
    const auto cut_at = [&](Key least) -> Cut {
      const uint32_t surplus = least == top_k.least ? top_k.amount - min(top_k.amount, k_) : 0;
      const Mass tie = MassOf(job_.WeightOf(least, weigher));
      return {{least, top_k.bin_span}, surplus, held.AmountFrom(least, ByMass()) - surplus * tie};
    };
    Cut cut = cut_at(max(floor, top_k.least));

    Mass goal = kNoGoal;
    if (job_.HasJointTopP()) {
      goal = job_.TopPGoal(lasting_.whole_mass);
    } else if (has_top_p) {
      const bool measures_more = job_.arguments.order == Order::kSequential && floor > top_k.least;
      goal = job_.TopPGoal(measures_more ? cut_at(top_k.least).mass : cut.mass);
    }

    if (job_.Describes()) {
      // Top-p drops something only if what the other filters leave meets its goal.
      if (Uniform(cut.mass >= goal)) {
        const auto slack = [&](const select::Window& bin) {
          return bin.HasOnlyTies(job_.row) ? kNoGoal
                                           : LeastMassFrom(job_.WeightOf(bin.low, weigher));
        };
        cut = CutAt(job_, held.Select(ByMass(), goal, slack, storage_.histograms), goal, weigher);
      }
      job_.NoteKept({cut.bin.low, cut.mass});
      if (Uniform(cut.surplus != 0 && ShowsOrder(job_, cut.bin))) {
        job_.outcome.least_kept = held.Settle(cut, storage_.histograms);
      }
    }
    if (!job_.Draws()) return;
    const auto is_kept = [&](uint64_t ahead) {
      return ByBoth::CountIn(ahead) < k_ && ByBoth::MassIn(ahead) < goal;
    };
    job_.outcome.drawn = held.Race(max(floor, cut.bin.low), ByBoth(), is_kept);
  }

  Job<Row>& job_;
  Storage& storage_;
  LastingStorage& lasting_;
  const uint32_t k_;
};

}  // namespace sortilege::sampling
