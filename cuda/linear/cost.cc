// Five resources work at once, and the slowest sets the pace. The constants are fitted to the times
// of many tilings on an H100 SXM, so they are effective rates and not those of a data sheet.

#include "cuda/linear/cost.h"

#include <algorithm>
#include <cmath>

namespace sortilege::linear {
namespace {

// In bytes a nanosecond.
constexpr double kMemoryRate = 3760;
constexpr double kBlockMemoryRate = 47.4;  // What one block can fetch from memory.
constexpr double kBlockIntakeRate = 149;   // What it can take in, from any source.
constexpr double kCachedRate = 20300;      // From L2, for x.
constexpr double kStreamedRate = 7230;     // Through L2, for a weight that has yet to arrive.

// Memory is less efficient by these shares,
constexpr double kSharedWeightLoss = 0.32;  // if several clusters ask for each row of the weight,
constexpr double kIdleRoundLoss = 0.11;     // as the last round leaves more clusters idle,
constexpr double kTallTileLoss = 0.039;  // and for each 128 rows that a block reads side by side.

constexpr double kCyclesPerNanosecond = 1.59;
constexpr double kIdleClockGain = 0.25;   // Power that idle multiprocessors leave to the others.
constexpr double kCopyContention = 0.17;  // How much writing shared memory holds up reading it.
constexpr double kRightWeightLoss = 0.028;

// In nanoseconds.
constexpr double kLaunchTime = 1170;
constexpr double kRoundTime = 368;
constexpr double kClusterDoublingTime = 265;
constexpr double kLastStoreTime = 3.35;  // For each warpgroup and each row of the width.
constexpr double kEarlyStartGain = 469;  // If the next kernel finds room beside this one.

// For one slice of one tile. A tensor core takes two right rows a cycle, if shared memory keeps up.
double TensorCycles(const Plan& plan) {
  constexpr int kSteps = kSliceDepth / 16;
  const double multiplying = plan.warpgroups * kSteps * plan.width / 2.0;
  const double reading = plan.warpgroups * (kWarpgroupRows + plan.width);  // A row a cycle.
  return std::max(multiplying, reading + kCopyContention * (plan.left.rows + plan.right.rows));
}

// Above the largest, and the more so as the others come near it.
double Combined(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

double EstimatedTime(const Plan& plan, const Device& device) {
  const Side& weight = plan.weight_side();
  const Side& x = plan.token_side();
  const double rounds = plan.rounds();
  const double tiles = double(plan.span_pairs()) * plan.cluster_blocks();
  const double row_bytes = double(plan.slices) * kSliceRowBytes;
  const double idle_share = 1 - tiles / rounds / device.clusters[1];

  // A block copies its share of the rows that it has in common with its cluster.
  const double own_weight_bytes = row_bytes * weight.rows / x.blocks;
  const double own_x_bytes = row_bytes * x.rows / weight.blocks;
  const double loss = kSharedWeightLoss * (x.spans > 1) +
                      kIdleRoundLoss * (1 - plan.span_pairs() / rounds / plan.clusters) +
                      kTallTileLoss * weight.rows / 128;

  const double multiplying = rounds * plan.slices * TensorCycles(plan) / kCyclesPerNanosecond *
                             (1 - kIdleClockGain * idle_share);
  const double memory = row_bytes * (weight.extent * (1 + loss) + x.extent) / kMemoryRate;
  const double cache = tiles * (own_x_bytes / kCachedRate + own_weight_bytes / kStreamedRate);
  const double fetching = rounds * own_weight_bytes / x.spans / kBlockMemoryRate;
  const double intake = rounds * row_bytes * (weight.rows + x.rows) / kBlockIntakeRate;
  const double steady = Combined({multiplying, memory, cache, fetching, intake});

  const bool leaves_room = 2 * plan.clusters * plan.cluster_blocks() <= device.clusters[1];
  return steady * (plan.weight_is_left ? 1 : 1 + kRightWeightLoss) + rounds * kRoundTime +
         kLastStoreTime * plan.warpgroups * plan.width + kLaunchTime +
         kClusterDoublingTime * std::log2(plan.cluster_blocks()) - kEarlyStartGain * leaves_room;
}

}  // namespace sortilege::linear
