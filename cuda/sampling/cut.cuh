// Where a filter cuts, as far as a radix selection has to go.
//
// Ties weigh the same. So a selection can stop at the level of the cut: the kept mass is then
// known, and which of the ties are kept need be settled only if a result shows it.
#pragma once

#include <cstdint>

#include "cuda/sampling/job.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

// The keys from `bin.low` up are kept, but for the `surplus` least. Those are ties in the bin.
struct Cut {
  select::Window bin;
  uint32_t surplus;
  Mass mass;  // Of the kept ones.

  // Every key from here up is kept.
  __device__ Key LeastSure() const { return bin.low + (surplus != 0 ? bin.span + 1 : 0); }
};

// Whether a result shows which of the bin's ties are kept. A draw judges the tokens that it tries.
template <typename Row>
__device__ bool ShowsOrder(const Job<Row>& job, const select::Window& bin) {
  return job.Filters() || (!job.Draws() && bin.Has(job.ScoredKey()));
}

// Of a quotient up to 2^24. A 64-bit division would be a call.
__device__ inline uint32_t Quotient(Mass dividend, Mass divisor) {
  uint32_t quotient = Divide(dividend, divisor) * (1 - 0x1p-20f);
  while ((quotient + 1) * divisor <= dividend) ++quotient;
  return quotient;
}

// That of top-p, from a selection on masses.
template <typename Row>
__device__ Cut CutAt(const Job<Row>& job, const select::Selection<Mass>& selection, Mass goal,
                     const typename Job<Row>::Weigher& weigher) {
  const auto [least, mass, bin_span] = selection;
  const Mass tie = MassOf(job.WeightOf(least, weigher));
  if (mass < goal || tie == 0 || mass - goal < tie) return {{least, bin_span}, 0, mass};
  job.Report(Detour::kSurplusTiesAtCut);
  const uint32_t surplus = Quotient(mass - goal, tie);
  return {{least, bin_span}, surplus, mass - surplus * tie};
}

}  // namespace sortilege::sampling
