// How rows are sorted with their indices. That depends on their shape and on the GPU alone.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/common/dtype.h"
#include "cuda/sort/plan.h"
#include "cuda/sort/stable/scratch.h"
#include "cuda/sort/stable/shape.h"

namespace sortilege::sort::stable {

// All its numbers are at least 1.
struct Problem {
  Dtype dtype;
  int64_t rows;
  int length;
  int kept;          // Only this many of the first are wanted,
  bool wants_order;  // and perhaps in any order.
  bool wants_indices;
  bool is_strided;  // Whether the rows of the input or of the results are interleaved.
};

// What finds the kept elements first, if anything does.
enum class Selection { kNone, kByCluster, kByGrid };

// What then puts them in order. A cluster that selects does so itself. A sample sort has a radix
// sort standing by.
enum class Ordering { kNone, kRanking, kNetwork, kRadix, kSample };

// Each row is cut into `count` parts, of which the last may be shorter.
struct Cut {
  int count;
  int keys;
};

struct NetworkPlan {
  int own_keys;  // For each thread.
  int team;      // The threads that have a row,
  int threads;   // and those of a block.
  bool prunes;   // See short_rows.cu.
};

struct RadixPlan {
  Cut chunks;  // What a block counts,
  Cut tiles;   // and what it moves at a time.
};

struct SamplePlan {
  int regions;
  int region_capacity;
  int early_regions;  // These lie in the output's indices.
  int leaves;         // Of each region.
  int samples;
  RadixPlan radix;  // For those.
};

struct Plan {
  Selection selection;
  Ordering ordering;
  int multiprocessors;
  int64_t rows_at_once;
  int cluster_blocks;
  Cut selection_chunks;
  NetworkPlan network;
  RadixPlan radix;
  SamplePlan sample;
};

Plan MakePlan(const Problem& problem, int multiprocessors);

// If not, the caller has to lay the rows out whole, one after another.
constexpr bool TakesAnyLayout(const Plan& plan) {
  if (plan.selection != Selection::kNone) return false;
  return plan.ordering == Ordering::kRanking ||
         (plan.ordering == Ordering::kNetwork &&
          plan.network.team * plan.network.own_keys <= kMaxStridedLength);
}

// Whether there may be gaps between the input's rows, though none within them.
constexpr bool CanSkipBetweenRows(const Plan& plan) {
  return plan.selection == Selection::kByCluster;
}

// Whether the results may be interleaved, though the input's rows have to be whole. That includes a
// cluster's, which needs no other ordering.
constexpr bool CanInterleaveResults(const Plan& plan) {
  return plan.ordering == Ordering::kNone || plan.ordering == Ordering::kNetwork;
}

// Whether cuda/sort/sort.h, which keeps no indices but is made for long or lone rows, is faster.
bool SuitsValueSort(const Problem& problem, int multiprocessors);

// Lays the scratch out from `base` on, and returns how many bytes that takes.
size_t LayOutScratch(Problem problem, const Plan& plan, void* base, Scratch* scratch);

// Where a sample is. Each has a stratum of the row, in order. These reach its very end, or else
// the last leaf of a sorted row would overflow.
constexpr uint32_t SampledIndex(const SamplePlan& plan, uint32_t length, uint32_t sample) {
  return (uint64_t{sample} * length + (uint64_t{Scramble(sample)} * length >> 32)) / plan.samples;
}

}  // namespace sortilege::sort::stable
