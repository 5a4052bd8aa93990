// The route of a row whose k is at most 1,024.
//
// One read gives a lower bound on the k-th largest value. The few tokens that reach it go to the
// leader block, which applies the filters to them and draws. For k = 1 the read alone is enough.
#pragma once

#include <cstdint>

#include "cuda/sampling/candidates.cuh"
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
    select::GatherStorage<Row::kBlocks> gather;
  };

  __device__ NarrowRoute(Job<Row>& job, Storage& storage, LastingStorage& lasting, int k)
      : job_(job), storage_(storage), lasting_(lasting), k_(k) {}

  __device__ __forceinline__ void ScanAndRun(const select::ScanBatch<Row>& first_batch) {
    const auto maxima = select::ScanRow(job_.row, first_batch, storage_.chunks);
    Run(maxima, select::ScannedChunks<Row>{{job_.row}, storage_.chunks});
  }

  // After the row's first read.
  template <typename Chunks>
  __device__ __forceinline__ void Run(const select::ThreadMaxima<Row>& maxima,
                                      const Chunks& chunks) {
    const Row& row = job_.row;
    AdmitSuccessor();

    // A greedy row that is surveyed does not come here.
    const bool is_greedy = !Format::kSurveysEveryRow && k_ == 1 && chunks.AreRemembered();
    bool has_nan = false;
    const auto decode = [&] { has_nan = !job_.Decode(k_); };
    select::LevelRange range = {};
    if (is_greedy) {
      const Key own = select::LargestKeyOfWarp(row, maxima, storage_.chunks);
      const Key largest = job_.reducer.OverCluster(job_.exchange, own, Maximum(), decode);
      job_.outcome.drawn = largest;
      job_.NoteKept({largest, MassOf(1)});
      range.top = row.LevelOf(largest);
    } else {
      range = select::BoundRow(maxima, k_, lasting_.bound, job_.exchange, decode);
    }
    job_.PrefetchNextRow();
    if (has_nan || !IsValidTop<Format>(range.top)) return;
    if (is_greedy) {
      job_.outcome.route = Route::kGreedy;
      return;
    }

    const Weigher weigher(ValueOf<Format>(range.top), job_.sharpness());
    const auto score = [&](Key key) { return job_.ScoreOf(key, weigher); };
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

    // A draw can leave the ties at the k-th place unsettled, since they weigh the same.
    const auto count_slack = [&](const select::Window& bin) {
      return bin.HasOnlyTies(job_.row) && !job_.Describes() ? UINT32_MAX : 1;
    };
    const auto top_k = held.Select(ByCount(), k_, count_slack, storage_.histograms);
    Key least = max(floor, top_k.least);

    Mass goal = kNoGoal;
    if (has_top_p && job_.arguments.order == Order::kJoint) {
      goal = job_.TopPGoal(lasting_.whole_mass);
    } else if (has_top_p) {
      const Key measured = job_.arguments.order == Order::kMinPFirst ? least : top_k.least;
      const uint32_t surplus = measured == top_k.least ? top_k.amount - min(top_k.amount, k_) : 0;
      const Mass tie = MassOf(job_.WeightOf(top_k.least, weigher));
      goal = job_.TopPGoal(held.AmountFrom(measured, ByMass()) - surplus * tie);
    }

    if (job_.Describes()) {
      const auto mass_slack = [&](const select::Window& bin) {
        return LeastMassFrom(job_.WeightOf(bin.low, weigher));
      };
      if (has_top_p) {
        least = max(least, held.Select(ByMass(), goal, mass_slack, storage_.histograms).least);
      }
      job_.NoteKept({least, held.AmountFrom(least, ByMass())});
    }
    if (!job_.Draws()) return;
    const auto is_kept = [&](uint64_t ahead) {
      return ByBoth::CountIn(ahead) < k_ && ByBoth::MassIn(ahead) < goal;
    };
    job_.outcome.drawn = held.Race(least, ByBoth(), is_kept);
  }

  Job<Row>& job_;
  Storage& storage_;
  LastingStorage& lasting_;
  const uint32_t k_;
};

}  // namespace sortilege::sampling
