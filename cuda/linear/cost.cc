// Six resources work at once, and the slowest sets the pace. The constants are fitted to the times
// of many tilings on an H100 SXM. So they serve to rank tilings, and are not those of a data sheet.

#include "cuda/linear/cost.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace sortilege::linear {
namespace {

// A plan's work, as the model sees it. The larger factor is most often the weight.
struct Work {
  Work(const Plan& plan, const Device& device)
      : larger(plan.left_is_larger() ? plan.left : plan.right),
        smaller(plan.left_is_larger() ? plan.right : plan.left),
        rounds(plan.rounds()),
        tiles(double(plan.span_pairs()) * plan.cluster_blocks()),
        idle_share(1 - tiles / rounds / device.clusters[1]),
        row_bytes(double(plan.slices) * kSliceRowBytes) {}

  // For a tile, a block copies its share of the rows that it has in common with its cluster.
  double larger_copy_bytes() const { return row_bytes * larger.rows / smaller.blocks; }
  double smaller_copy_bytes() const { return row_bytes * smaller.rows / larger.blocks; }

  const Side& larger;
  const Side& smaller;
  const double rounds;
  const double tiles;
  const double idle_share;  // Of the multiprocessors, over all rounds.
  const double row_bytes;
};

// Times are in nanoseconds, and rates in bytes a nanosecond.

// The share by which the tensor cores fall short of their rate.
double TensorLoss(const Plan& plan, const Work& work) {
  // The clock falls as a product draws more power.
  constexpr double kForCopiedRowPerSum = 15;
  constexpr double kForPadding = 0.2;
  // The ring may run dry, or has one more stage at the price of a shared tray.
  constexpr int kShallowStages = 3;
  constexpr double kForShallowRing = 0.03;
  constexpr double kForThirdWarpgroup = 0.03;
  // Blocks that share copies wait for each other.
  constexpr double kForSharingBothFactors = 0.13;

  const double left_rows = plan.warpgroups * kWarpgroupRows;
  const double copied_rows =
      (work.larger_copy_bytes() + work.smaller_copy_bytes()) / work.row_bytes;
  const bool takes_rounds = work.rounds > 1;
  return kForCopiedRowPerSum * takes_rounds * copied_rows / (left_rows * plan.width) +
         kForPadding * (1 - plan.left.rows / left_rows) +
         kForShallowRing * (takes_rounds && plan.stages - plan.shares_tray() <= kShallowStages) +
         kForThirdWarpgroup * (plan.warpgroups == 3) +
         kForSharingBothFactors * (plan.left.blocks > 1 && plan.right.blocks > 1);
}

// In a cycle, a tensor core takes half a right row of a slice, and shared memory gives it one row.
double TensorTime(const Plan& plan, const Work& work) {
  constexpr double kCycleTime = 0.644;
  const double cycles = plan.warpgroups * std::max(2 * plan.width, kWarpgroupRows + plan.width);
  return work.rounds * plan.slices * cycles * kCycleTime * (1 + TensorLoss(plan, work));
}

double MemoryTime(const Work& work) {
  constexpr double kRate = 3820;
  constexpr double kForSharedRows = 0.226;  // Several clusters ask for each row.
  constexpr double kForIdleness = 0.349;    // Fewer requests are under way.
  constexpr double kForTileRow = 0.00063;   // More pages are open at once.
  const double loss = kForSharedRows * (work.smaller.spans > 1) + kForIdleness * work.idle_share +
                      kForTileRow * work.larger.rows;
  return work.row_bytes * (work.larger.extent * (1 + loss) + work.smaller.extent) / kRate;
}

// The smaller that the smaller factor is, the more of the requests for it coincide.
double CacheTime(const Work& work) {
  constexpr double kLargerRate = 6990;
  constexpr double kSmallerRate = 12'400;
  const double distinct = std::sqrt(double(work.smaller.extent) / work.larger.extent);
  return work.tiles * (work.larger_copy_bytes() / kLargerRate +
                       work.smaller_copy_bytes() * distinct / kSmallerRate);
}

// What one block can fetch from memory.
double FetchTime(const Work& work) {
  constexpr double kRate = 68;
  return work.rounds * work.larger_copy_bytes() / work.smaller.spans / kRate;
}

// What one block can take in, whoever asked for it.
double IntakeTime(const Work& work) {
  constexpr double kRate = 150;
  return work.rounds * work.row_bytes * (work.larger.rows + work.smaller.rows) / kRate;
}

// A stage takes this long to fill again, and the warpgroups hold one of the ring's meanwhile.
double RingTime(const Plan& plan, const Work& work) {
  constexpr double kLatency = 800;
  const int loads = DivideUp(plan.slices, plan.stage_slices);
  return work.rounds * loads * kLatency / std::max(plan.stages - 1, 1);
}

// What nothing overlaps.
double Overhead(const Plan& plan, const Work& work) {
  constexpr double kForRound = 409;
  constexpr double kForBlock = 9.3;  // Idle multiprocessors let the next kernel start early.
  constexpr double kForClusterDoubling = 225;
  constexpr double kForLastStore = 2.7;  // For each warpgroup and row of the width.
  constexpr double kForLargerOnRight = 71;
  constexpr double kForTrayWait = 500;
  const double tray_waits = (work.rounds - 1) * (plan.warpgroups - plan.trays);
  return kForRound * work.rounds + kForTrayWait * tray_waits +
         kForBlock * plan.clusters * plan.cluster_blocks() +
         kForClusterDoubling * std::log2(plan.cluster_blocks()) +
         kForLastStore * plan.warpgroups * plan.width + kForLargerOnRight * !plan.left_is_larger();
}

// With the weight on the left, a lane's addends are not neighbours in memory.
double AddendTime(const Plan& plan, const Problem& problem) {
  constexpr double kForWarpgroupRow = 2.3;
  if (!plan.weight_is_left || plan.width <= kMaxWidthOfHeldAddends) return 0;
  return kForWarpgroupRow * problem.addends * plan.rounds() * plan.warpgroups * plan.width;
}

// Above the largest, and the more so as the others come near it.
double Combined(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace

double EstimatedTime(const Plan& plan, const Problem& problem, const Device& device) {
  const Work work(plan, device);
  return Overhead(plan, work) + AddendTime(plan, problem) +
         Combined({TensorTime(plan, work), MemoryTime(work), CacheTime(work), FetchTime(work),
                   IntakeTime(work), RingTime(plan, work)});
}

}  // namespace sortilege::linear
