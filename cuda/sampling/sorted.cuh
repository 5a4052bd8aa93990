// Applies top-p to a few candidates, or describes what is kept of them, by sorting them.
//
// The block ranks each candidate by counting those ahead of it. The first k then fit one warp,
// where a prefix sum of their masses settles top-p.
#pragma once

#include <cstdint>

#include "cuda/sampling/job.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/select/gather.cuh"

namespace sortilege::sampling {

// Ranking is quadratic, and a small block has fewer warps to share it.
constexpr int kMaxSortedCandidates = select::kIsSmallBlock ? 160 : 256;

struct alignas(16) SortedEntry {
  Key key;
  uint32_t score;
  float weight;
};

struct SortedStorage {
  SortedEntry entries[4][kWarpLanes];  // A lane has neighbouring ranks.
};

// Up to kEachLane * kWarpLanes are kept.
template <typename Row, int kEachLane>
class SortedCandidates {
 public:
  static constexpr int kMaxK = kEachLane * kWarpLanes;
  using Entry = SortedEntry;

  // For the whole leader block. The candidates' tags are their scores.
  __device__ SortedCandidates(Job<Row>& job, const select::Candidates& candidates, uint32_t count,
                              uint32_t k, const typename Job<Row>::Weigher& weigher,
                              SortedStorage& storage)
      : job_(job), storage_(storage), sorted_(min(k, count)) {
    constexpr int kTeam = 4;  // The threads that rank one candidate.
    constexpr int kWarpTeams = kWarpLanes / kTeam;
#pragma unroll 1
    for (int first = job.warp * kWarpTeams; first < count; first += select::kWarps * kWarpTeams) {
      const uint32_t slot = first + Lane() / kTeam;
      const Key key = candidates.keys[slot];
      const Entry entry = {key, candidates.tags[slot], job.WeightOf(key, weigher)};
      uint32_t rank = 0;
#pragma unroll 1
      for (uint32_t block = 0; block < count; block += select::kCandidatePadding) {
        // Keys order as doubles do, which are compared in one instruction.
        const auto* pairs =
            reinterpret_cast<const double2*>(candidates.keys + block) + Lane() % kTeam;
#pragma unroll
        for (int i = 0; i < select::kCandidatePadding / 2; i += kTeam) {
          const double2 pair = pairs[i];
          if (pair.x > __longlong_as_double(key)) ++rank;
          if (pair.y > __longlong_as_double(key)) ++rank;
        }
      }
      rank += __shfl_xor_sync(kAllLanes, rank, 1);
      rank += __shfl_xor_sync(kAllLanes, rank, 2);
      if (Lane() % kTeam == 0 && slot < count && rank < k) {
        storage.entries[rank % kEachLane][rank / kEachLane] = entry;
      }
    }
    __syncthreads();
  }

  // For the first warp. Notes the kept set and the drawn key. `floor` is that of min-p.
  __device__ void Decide(Key floor, const Mass& whole_mass) {
    const Order order = job_.arguments.order;
    const Key least_measured = order == Order::kMinPFirst ? floor : 0;
    Entry entries[kEachLane] = {};
    Mass running[kEachLane + 1] = {};
#pragma unroll
    for (int i = 0; i < kEachLane; ++i) {
      if (Lane() * kEachLane + i < sorted_) entries[i] = storage_.entries[i][Lane()];
      running[i + 1] =
          running[i] + (entries[i].key >= least_measured ? MassOf(entries[i].weight) : 0);
    }
    const Mass before = SumBefore(running[kEachLane]);
    const Mass measured = order == Order::kJoint ? whole_mass : WarpSum(running[kEachLane]);
    const Mass goal = job_.HasTopP() ? job_.TopPGoal(measured) : kNoGoal;

    // The entries fall, so the first of equal scores has the larger key.
    Entrant best = {};
    KeptSet kept = {};
#pragma unroll
    for (int i = 0; i < kEachLane; ++i) {
      if (entries[i].key < floor || before + running[i] >= goal) continue;
      if (entries[i].score > best.score) best = {entries[i].score, entries[i].key};
      kept = {entries[i].key, before + running[i + 1]};
    }
    job_.outcome.drawn = FromLane(best.key, FirstLaneWithMax(best.score));
    if (job_.Describes()) {
      const int last = __popc(LanesWhere(kept.least != 0)) - 1;
      job_.NoteKept({FromLane(kept.least, last), FromLane(kept.mass, last)});
    }
  }

 private:
  Job<Row>& job_;
  const SortedStorage& storage_;
  const uint32_t sorted_;
};

}  // namespace sortilege::sampling
