#include "cuda/sort/stable/plan.h"

#include <algorithm>
#include <cmath>

#include "cuda/common/integers.h"
#include "cuda/select/plan.h"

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

// Whether the kept groups have no more keys than the row has groups.
bool CanPrune(int length, int kept) { return kept <= length / kGroupKeys / kGroupKeys; }

// One block is slower than the whole GPU at a longer row, unless the others have rows too, or it
// keeps few and spares the launch of a copy.
bool SuitsNetwork(const Problem& problem, int length, int multiprocessors) {
  const bool spares_copy =
      problem.is_strided && length <= kMaxStridedLength && CanPrune(length, problem.kept);
  return length <= kQuickNetworkLength || spares_copy ||
         (length <= kMaxNetworkLength && AreMany(problem.rows, multiprocessors));
}

// Ties make a cluster read its row several times, which the whole GPU does sooner unless there are
// rows enough to fill it. A copy of 16-bit columns leaves the least time to spare for that.
int MostClusterLength(const Problem& problem, int multiprocessors) {
  if (problem.is_strided && ElementBytes(problem.dtype) == 2) {
    return problem.rows >= multiprocessors / 4 ? 1 << 24 : 160'000;
  }
  return problem.rows >= multiprocessors / select::kMaxClusterBlocks ? 1 << 24 : 1 << 20;
}

bool SuitsCluster(const Problem& problem, int multiprocessors) {
  // It needs a key to stand for absent elements, and int32 has none to spare.
  if (problem.dtype == Dtype::kInt32) return false;
  if (problem.kept > select::kMaxGatheredK) return false;
  if (problem.length > MostClusterLength(problem, multiprocessors)) return false;
  // Ties also cost it a fixed time for each row, which shorter rows would not make up for.
  constexpr int kLeastLength = 24'576;
  constexpr int kFewKept = 64;
  const bool has_margin = problem.kept <= kFewKept && !problem.is_strided;
  return !AreMany(problem.rows, multiprocessors) ||
         problem.length > (has_margin ? 1 : 2) * kLeastLength;
}

Selection ChooseSelection(const Problem& problem, int multiprocessors) {
  const auto [dtype, rows, length, kept, wants_order, wants_indices, is_strided] = problem;
  if ((kept == length && wants_order) || length <= kQuickNetworkLength) return Selection::kNone;
  const bool keeps_much = wants_order && kept > length / 3;
  if (SuitsNetwork(problem, length, multiprocessors) && (CanPrune(length, kept) || keeps_much)) {
    return Selection::kNone;
  }
  return SuitsCluster(problem, multiprocessors) ? Selection::kByCluster : Selection::kByGrid;
}

// Rows take turns with the scratch where it would otherwise be more than torch.sort needs. That
// sorts long rows one at a time.
int64_t RowsAtOnce(const Problem& problem, bool selects) {
  constexpr int kLongRow = 1'000'000;
  int64_t rows = problem.rows;
  if (selects && problem.kept > problem.length / 2) rows = (rows + 1) / 2;
  if (problem.length < kLongRow) return rows;
  return std::min<int64_t>(rows, selects ? problem.length / problem.kept : 2);
}

NetworkPlan PlanNetwork(const Problem& problem, int length, int multiprocessors) {
  constexpr int kBusyKeys = 12'288;  // For each multiprocessor.
  constexpr int kSectorThreads = 8;  // Fewer that write side by side fill only parts of sectors.
  constexpr int kBlockThreads = 128;
  const bool prunes = CanPrune(length, problem.kept) && length > kLanes * kFewNetworkKeys;
  const bool fills_gpu = problem.rows * length >= multiprocessors * kBusyKeys;
  const bool takes_many = prunes || length > kQuickNetworkLength ||
                          (fills_gpu && length > kSectorThreads / 2 * kManyNetworkKeys);
  const int own_keys = takes_many ? kManyNetworkKeys : kFewNetworkKeys;

  // Teams that share a block are powers of two. Interleaved rows have to, so as to write together.
  const int threads = DivideUp(length, own_keys);
  const bool interleaves = problem.is_strided && fills_gpu && threads <= kThreads / 2;
  if (threads > kLanes && !interleaves) {
    return {own_keys, RoundUp(threads, kLanes), RoundUp(threads, kLanes), prunes};
  }
  int team = 1;
  while (team < threads) team *= 2;
  return {own_keys, team,
          std::clamp(interleaves ? kSectorThreads * team : 0, kBlockThreads, kThreads), prunes};
}

RadixPlan PlanRadix(int64_t rows, int length, int multiprocessors) {
  const bool fills_gpu = rows * length >= multiprocessors * kThreads * kManyTileKeys / 3;
  constexpr int kLeastChunkKeys = 4096;
  return {CutIntoChunks(rows, length, kLeastChunkKeys, multiprocessors),
          CutInto(kThreads * (fills_gpu ? kManyTileKeys : kFewTileKeys), length)};
}

// Its sample and its launches take a fixed time for each row, which a long one makes up for.
bool SuitsSampleSort(const Problem& problem, int multiprocessors) {
  constexpr int kLeastAlone = 23'000;  // Keys, for each multiprocessor.
  constexpr int kLeastAmongOthers = 48'000;
  const int least_length = multiprocessors * (problem.rows == 1 ? kLeastAlone : kLeastAmongOthers);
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

}  // namespace

Plan MakePlan(const Problem& problem, int multiprocessors) {
  const auto [dtype, rows, length, kept, wants_order, wants_indices, is_strided] = problem;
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
  } else if (rows == 1 && wants_indices && ordered <= kMaxRankedKeys) {
    plan.ordering = Ordering::kRanking;
  } else if (SuitsNetwork(problem, ordered, multiprocessors)) {
    plan.ordering = Ordering::kNetwork;
    plan.network = PlanNetwork(problem, ordered, multiprocessors);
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
    constexpr int kLeastChunkKeys = 8192;
    plan.selection_chunks =
        CutIntoChunks(plan.rows_at_once, length, length <= kLoneLength ? length : kLeastChunkKeys,
                      multiprocessors);
  }
  return plan;
}

bool SuitsValueSort(const Problem& problem, int multiprocessors) {
  constexpr int kBlockRow = 2048;
  constexpr int kLongRow = 1 << 20;
  if (SuitsOneBlock(problem.rows, problem.length, ElementBytes(problem.dtype), multiprocessors)) {
    return problem.rows == 1 || problem.length > kBlockRow;
  }
  return problem.rows <= 2 || problem.length >= kLongRow;
}

}  // namespace sortilege::sort::stable
