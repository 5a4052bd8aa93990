// Gathered candidates in the registers of a team of threads, which measures, selects from and
// races them without sorting.
//
// A *measure* gives a token's amount from its weight: 1 for top-k, its mass for top-p.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/common/reduce.cuh"
#include "cuda/sampling/cut.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/select/gather.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

struct ByCount {
  __device__ uint32_t operator()(float) const { return 1; }
};

struct ByMass {
  __device__ Mass operator()(float weight) const { return MassOf(weight); }
};

// Both in one sum. The candidates' masses never reach the count's bits.
struct ByBoth {
  static constexpr int kMassBits = 52;
  static_assert(select::kMaxCandidates < 1 << (64 - kMassBits));

  __device__ uint64_t operator()(float weight) const {
    return MassOf(weight) + (1ull << kMassBits);
  }
  __device__ static uint32_t CountIn(uint64_t sum) { return sum >> kMassBits; }
  __device__ static Mass MassIn(uint64_t sum) { return sum % (1ull << kMassBits); }
};

struct CandidateHistograms {
  select::BlockHistogram<uint32_t>::Storage counts;
  select::BlockHistogram<Mass>::Storage masses;

  __device__ auto& For(ByCount) { return counts; }
  __device__ auto& For(ByMass) { return masses; }
};

// The team is the leader block, or for few candidates its first warp.
template <typename Row, bool kTeamIsWarp>
class HeldCandidates {
 public:
  static constexpr int kTeam = kTeamIsWarp ? kWarpLanes : select::kThreads;
  static constexpr int kEach = kTeamIsWarp ? 4 : select::kMaxCandidates / kTeam;
  static constexpr int kCapacity = kTeam * kEach;

  // The candidates' tags are their scores.
  __device__ HeldCandidates(Job<Row>& job, const select::Candidates& candidates,
                            select::Gathered gathered, uint32_t top,
                            const typename Job<Row>::Weigher& weigher)
      : job_(job),
        candidates_(candidates),
        count_(gathered.count),
        least_(gathered.least),
        top_(top),
        weigher_(weigher) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) keys_[i] = Slot(i) < count_ ? candidates.keys[Slot(i)] : 0;
    ForEachHeld([&](int i) { weights_[i] = job.WeightOf(keys_[i], weigher); });
  }

  // For the team. The amount of the keys from `least` up, which is above 0.
  template <typename Measure>
  __device__ auto AmountFrom(Key least, Measure measure) const {
    decltype(measure(0)) amount = 0;
    ForEachHeld([&](int i) { amount += keys_[i] >= least ? measure(WeightAt(i)) : 0; });
    return OverTeam(amount, Sum());
  }

  // For the whole block. SelectByRadix among the candidates.
  template <typename Measure, typename Amount, typename Slack>
  __device__ select::Selection<Amount> Select(Measure measure, Amount goal, Slack slack,
                                              CandidateHistograms& histograms) const {
    const auto same = [](Key key) { return key; };
    return SelectAmong(same, least_, job_.row.KeyOf(top_, 0), measure, goal, slack, histograms);
  }

  // For the whole block. A key from which exactly the kept ones reach. The dropped ties are the
  // largest keys of the bin turned upside down.
  __device__ Key Settle(const Cut& cut, CandidateHistograms& histograms) const {
    job_.Report(Detour::kSettleTies);
    const Key high = cut.bin.low + cut.bin.span;
    const auto turned = [&](Key key) { return high - key; };
    const auto no_slack = [](const select::Window&) { return 1; };
    const auto dropped =
        SelectAmong(turned, 0, cut.bin.span, ByCount(), cut.surplus, no_slack, histograms);
    return turned(dropped.least) + 1;
  }

  // For the team. Draws among the keys from `least` up for whose predecessors' amount `is_kept`.
  //
  // If the race's winner is one of those, it also wins among them. Otherwise they are all ahead of
  // it, and the race goes on there. What is dropped is light as a rule, so that is rare.
  template <typename Measure, typename IsKept>
  __device__ Key Race(Key least, Measure measure, IsKept is_kept) const {
    uint32_t scores[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) scores[i] = Slot(i) < count_ ? candidates_.tags[Slot(i)] : 0;
    while (true) {
      Entrant best = {};
      ForEachHeld([&](int i) { best.Challenge({keys_[i] >= least ? scores[i] : 0, keys_[i]}); });
      const Key winner = OverTeam(best, Winner()).key;
      least = winner + 1;
      if (is_kept(AmountFrom(least, measure))) return winner;
    }
  }

 private:
  static constexpr int kMostWeights = 6;

  __device__ static uint32_t Slot(int i) { return i * kTeam + threadIdx.x; }

  template <typename Map, typename Measure, typename Amount, typename Slack>
  __device__ select::Selection<Amount> SelectAmong(Map map, Key low, Key high, Measure measure,
                                                   Amount goal, Slack slack,
                                                   CandidateHistograms& histograms) const {
    static_assert(!kTeamIsWarp);
    select::BlockHistogram<Amount> histogram(histograms.For(measure));
    const auto fill = [&](const select::Window& window) {
      histogram.Clear();
      ForEachHeld([&](int i) {
        const Key key = map(keys_[i]);
        if (window.Has(key)) histogram.Add(window.BinOf(key), measure(WeightAt(i)));
      });
    };
    return select::SelectByRadix(histogram, low, high, goal, fill, slack);
  }

  // Without Afresh, the compiler would keep each mass that it has once worked out. A small block
  // has no registers left even for the weights.
  __device__ float WeightAt(int i) const {
    if constexpr (kEach > kMostWeights) return job_.WeightOf(AfreshWide(keys_[i]), weigher_);
    return __uint_as_float(Afresh(__float_as_uint(weights_[i])));
  }

  // A block skips the later half of its registers while they are empty.
  template <typename Visit>
  __device__ void ForEachHeld(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (!kTeamIsWarp && i == kEach / 2 && count_ <= kCapacity / 2) break;
      visit(i);
    }
  }

  template <typename Value, typename OverWarp>
  __device__ Value OverTeam(Value value, OverWarp over_warp) const {
    return kTeamIsWarp ? over_warp(value) : job_.reducer.OverBlock(value, over_warp);
  }

  Job<Row>& job_;
  const select::Candidates& candidates_;
  const uint32_t count_;
  const Key least_;
  const uint32_t top_;
  const typename Job<Row>::Weigher& weigher_;
  Key keys_[kEach];  // 0 for none.
  float weights_[kEach];
};

}  // namespace sortilege::sampling
