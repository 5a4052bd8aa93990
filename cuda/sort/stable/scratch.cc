// Lays out the scratch that a plan needs.

#include <algorithm>

#include "cuda/sort/carver.h"
#include "cuda/sort/stable/plan.h"

namespace sortilege::sort::stable {
namespace {

// Its zeros start where the carver stood at `first`.
RadixScratch CarveRadix(const Problem& problem, const RadixPlan& plan, Carver& take, char* first) {
  const size_t rows = problem.rows;
  const int passes = ElementBytes(problem.dtype);
  RadixScratch scratch = {};
  take(scratch.digit_counts, rows * passes);
  take(scratch.tile_states, rows * plan.tiles.count * passes);
  take(scratch.tickets, passes);
  scratch.zeros = {first, size_t(take.next() - first)};
  if (!problem.wants_indices) {
    char* elements;
    take(elements, rows * problem.kept * passes);
    scratch.spare.elements = elements;
  } else if (passes == 2) {
    take(scratch.packed, rows * problem.kept);
    take(scratch.marks, rows * plan.tiles.count * kWarps);
  } else {
    take(scratch.spare.pairs, rows * problem.kept);
  }
  return scratch;
}

SelectionScratch CarveSelection(const Problem& problem, const Plan& plan, Carver& take) {
  SelectionScratch scratch = {};
  if (plan.selection_chunks.count > 1) {
    const size_t row_passes = problem.rows * WindowPasses(ElementBytes(problem.dtype));
    scratch.zeros = {take.next(), row_passes * sizeof(*scratch.bin_counts)};
    take(scratch.bin_counts, row_passes);
    take(scratch.windows, row_passes);
    take(scratch.chunk_ranks, problem.rows * plan.selection_chunks.count);
  }
  if (plan.ordering != Ordering::kNone) take(scratch.selected, problem.rows * problem.kept);
  return scratch;
}

}  // namespace

size_t LayOutScratch(Problem problem, const Plan& plan, void* base, Scratch* scratch) {
  problem.rows = plan.rows_at_once;
  Carver take(base);
  if (plan.selection == Selection::kByGrid) {
    scratch->selection = CarveSelection(problem, plan, take);
  }
  if (plan.ordering == Ordering::kRadix) {
    scratch->radix = CarveRadix(problem, plan.radix, take, take.next());
  }
  if (plan.ordering != Ordering::kSample) return take.bytes();

  const auto [regions, region_capacity, early_regions, leaves, samples, radix] = plan.sample;
  SampleScratch& sample = scratch->sample;
  char* const first = take.next();
  take(sample.overflows, 1);
  // The radix sort that stands by needs nothing else of the sample sort's.
  Carver take_instead = take;
  scratch->radix = CarveRadix(problem, plan.radix, take_instead, take.next());
  take(sample.region_fills, regions);
  take(sample.leaf_fills, regions * leaves);
  sample.radix = CarveRadix({problem.dtype, 1, samples, samples, true, true}, radix, take, first);
  take(sample.samples, samples);
  take(sample.late_regions, size_t(regions - early_regions) * region_capacity);
  take(sample.leaves, size_t(regions) * leaves * kLeafCapacity);
  return std::max(take.bytes(), take_instead.bytes());
}

}  // namespace sortilege::sort::stable
