#include "cuda/sort/stable/plan.h"

#include <algorithm>
#include <cmath>

#include "cuda/common/integers.h"
#include "cuda/select/plan.h"
#include "cuda/sort/carver.h"

namespace sortilege::sort::stable {
namespace {

constexpr int kLanes = 32;
constexpr int kQuickNetworkLength = kThreads * kFewNetworkKeys;

Cut CutInto(int keys, int length) { return {DivideUp(length, keys), keys}; }

// Into chunks for one wave of blocks, if that leaves each enough to do.
Cut CutIntoChunks(int64_t rows, int length, int least_keys, int multiprocessors) {
  const int chunks = std::max<int64_t>(2 * multiprocessors / rows, 1);
  constexpr int64_t kWholeLines = 256;
  const int64_t keys =
      DivideUp(std::max(DivideUp(length, chunks), least_keys), kWholeLines) * kWholeLines;
  return CutInto(std::min<int64_t>(keys, length), length);
}

bool AreMany(int64_t rows, int multiprocessors) { return rows >= multiprocessors / 2; }

// One block is slower than the whole GPU at a longer row, unless the others have rows too.
bool SuitsNetwork(int64_t rows, int length, int multiprocessors) {
  return length <= kQuickNetworkLength ||
         (length <= kMaxNetworkLength && AreMany(rows, multiprocessors));
}

// Whether the kept groups have no more keys than the row has groups.
bool CanPrune(int length, int kept) { return kept <= length / kGroupKeys / kGroupKeys; }

Selection ChooseSelection(const Problem& problem, int multiprocessors) {
  const auto [dtype, rows, length, kept, wants_order, wants_indices] = problem;
  if (kept == length || length <= kQuickNetworkLength) return Selection::kNone;
  if (SuitsNetwork(rows, length, multiprocessors)) {
    // A cluster would take longer here on rows with many ties.
    const bool keeps_much = wants_order && kept > length / 3;
    return CanPrune(length, kept) || keeps_much ? Selection::kNone : Selection::kByGrid;
  }
  // A cluster needs a key to stand for absent elements, and int32 has none to spare.
  const bool suits_cluster =
      dtype != Dtype::kInt32 && kept <= select::kMaxGatheredK && length <= kMaxClusterLength;
  return suits_cluster ? Selection::kByCluster : Selection::kByGrid;
}

// Long rows take turns with the scratch, which then stays within what torch.sort needs.
int64_t RowsAtOnce(const Problem& problem, bool selects) {
  constexpr int kLongRow = 1'000'000;
  const int64_t rows =
      problem.length >= kLongRow ? (selects ? problem.length / problem.kept : 2) : problem.rows;
  return std::min(
      rows, selects && problem.kept > problem.length / 2 ? (problem.rows + 1) / 2 : problem.rows);
}

NetworkPlan PlanNetwork(int64_t rows, int length, int kept, int multiprocessors) {
  constexpr int kLeastTeam = 8;  // Smaller ones write parts of sectors.
  constexpr int kBlockThreads = 128;
  const bool prunes = CanPrune(length, kept) && length > kLanes * kFewNetworkKeys;
  const bool fills_gpu = rows * length >= multiprocessors * kBlockThreads * kManyNetworkKeys;
  const bool takes_many = prunes || length > kQuickNetworkLength ||
                          (fills_gpu && length > kLeastTeam / 2 * kManyNetworkKeys);
  const int own_keys = takes_many ? kManyNetworkKeys : kFewNetworkKeys;

  // Teams share a warp evenly, or else have a block to themselves.
  const int threads = DivideUp(length, own_keys);
  int team = threads > kLanes ? RoundUp(threads, kLanes) : 1;
  while (team < threads) team *= 2;
  return {own_keys, team, team > kLanes ? team : kBlockThreads, prunes};
}

RadixPlan PlanRadix(int64_t rows, int length, int multiprocessors) {
  const bool fills_gpu = rows * length >= multiprocessors * kThreads * kManyTileKeys / 3;
  return {CutIntoChunks(rows, length, 4096, multiprocessors),
          CutInto(kThreads * (fills_gpu ? kManyTileKeys : kFewTileKeys), length)};
}

// Its sample and its launches take a fixed time for each row, which a long one makes up for.
bool SuitsSampleSort(const Problem& problem, int multiprocessors) {
  const int least_length = multiprocessors * (problem.rows == 1 ? 23'000 : 48'000);
  return ElementBytes(problem.dtype) == 4 && problem.wants_indices &&
         problem.kept == problem.length && problem.length >= least_length &&
         problem.length <= kMaxWays * kMaxWays * kMeanLeafKeys;
}

SamplePlan PlanSample(int length, int multiprocessors) {
  // The first split has less to read, and so less time to hide its search in.
  const int all_leaves = DivideUp(length, kMeanLeafKeys);
  SamplePlan plan = {1};
  while (4 * plan.regions * plan.regions <= all_leaves) plan.regions *= 2;
  plan.regions = std::max(plan.regions, DivideUp(all_leaves, kMaxWays));
  plan.leaves = DivideUp(all_leaves, plan.regions);
  plan.samples = plan.regions * plan.leaves * kLeafSamples;
  plan.radix = PlanRadix(1, plan.samples, multiprocessors);

  constexpr double kDeviations = 7;
  const double most_entries =
      (1 + kDeviations / std::sqrt(plan.leaves * kLeafSamples)) * length / plan.regions;
  const int most_blanks = (kSectorEntries - 1) * DivideUp(length, kThreads * kManyTileKeys);
  plan.region_capacity = RoundUp(most_entries + most_blanks, kSectorEntries);
  plan.early_regions = (length - kSectorEntries) / plan.region_capacity;
  return plan;
}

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

Plan MakePlan(const Problem& problem, int multiprocessors) {
  const auto [dtype, rows, length, kept, wants_order, wants_indices] = problem;
  Plan plan = {ChooseSelection(problem, multiprocessors), Ordering::kNone, multiprocessors, rows};
  if (plan.selection == Selection::kByCluster) {
    plan.cluster_blocks =
        select::PlanClusterBlocks(rows, length * ElementBytes(dtype), false, multiprocessors);
    return plan;
  }
  const bool selects = plan.selection == Selection::kByGrid;
  const int ordered = selects ? kept : length;
  if (selects && !wants_order) {
    plan.ordering = Ordering::kNone;
  } else if (SuitsNetwork(rows, ordered, multiprocessors)) {
    plan.ordering = Ordering::kNetwork;
    plan.network = PlanNetwork(rows, ordered, kept, multiprocessors);
  } else if (SuitsSampleSort(problem, multiprocessors)) {
    plan.ordering = Ordering::kSample;
    plan.rows_at_once = 1;
    plan.sample = PlanSample(length, multiprocessors);
    plan.radix = PlanRadix(1, length, multiprocessors);
  } else {
    plan.ordering = Ordering::kRadix;
    plan.rows_at_once = RowsAtOnce(problem, selects);
    plan.radix = PlanRadix(plan.rows_at_once, ordered, multiprocessors);
  }
  if (selects) {
    // Up to here, one block is done before several launches would be.
    constexpr int kLoneLength = 20'480;
    plan.selection_chunks = CutIntoChunks(plan.rows_at_once, length,
                                          length <= kLoneLength ? length : 8192, multiprocessors);
  }
  return plan;
}

bool SuitsValueSort(const Problem& problem) {
  // It gives a row a block, up to a block's capacity. Longer rows go one after another.
  constexpr int kBlockRow = 2048;
  constexpr int kLongRow = 1 << 20;
  if (problem.length <= Medium::kCapacity) return problem.rows == 1 || problem.length > kBlockRow;
  return problem.rows <= 2 || problem.length >= kLongRow;
}

size_t LayOutScratch(Problem problem, const Plan& plan, void* base, Scratch* scratch) {
  problem.rows = plan.rows_at_once;
  Carver take(base);
  if (plan.selection == Selection::kByGrid)
    scratch->selection = CarveSelection(problem, plan, take);
  if (plan.ordering == Ordering::kRadix) {
    scratch->radix = CarveRadix(problem, plan.radix, take, take.next());
  }
  if (plan.ordering != Ordering::kSample) return take.bytes();

  const auto [regions, region_capacity, early_regions, leaves, samples, radix] = plan.sample;
  SampleScratch& sample = scratch->sample;
  char* const first = take.next();
  take(sample.has_overflowed, 1);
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
