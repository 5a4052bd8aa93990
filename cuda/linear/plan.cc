#include "cuda/linear/plan.h"

#include <algorithm>
#include <cstdint>

#include "cuda/common/integers.h"

namespace sortilege::linear {
namespace {

Side SideOf(int extent, int rows, int blocks) {
  rows = std::min(rows, extent);
  return {extent, rows, blocks, DivideUp(extent, rows * blocks)};
}

// With an odd number of vectors to a row, the eight rows of one store fall in different banks.
void SizeTrays(Plan& plan) {
  const int tokens = plan.weight_is_left ? plan.width : kWarpgroupRows;
  const int features = plan.weight_is_left ? kWarpgroupRows : plan.width;
  plan.tray_row_bytes = features * kElementBytes | kAlignmentBytes;
  plan.tray_bytes = tokens * plan.tray_row_bytes;
}

// A stage costs a round of barriers, so it should not be small. But the ring needs several.
int StageSlices(const Plan& plan) {
  constexpr int kMaxStageBytes = 33 * 1024;
  constexpr int kMaxStageSlices = 8;
  const int slice_bytes = (plan.left.rows + plan.right.rows) * kSliceRowBytes;
  const int most = std::clamp(kMaxStageBytes / slice_bytes, 1, kMaxStageSlices);
  return DivideUp(plan.slices, DivideUp(plan.slices, most));
}

// Memory can bring a few megabytes between two kernels, and a longer queue would hold up the first
// loads. The bursts of a large factor lie apart, so that memory stays busy while they are loaded.
void PlanCaching(Plan& plan) {
  constexpr int64_t kSmallFactorBytes = 4 << 20;
  constexpr int kBlockRowBursts = 320;
  constexpr int kSpread = 4;
  constexpr int kBurstsOfSmaller = 4;
  Side& larger = plan.left_is_larger() ? plan.left : plan.right;
  Side& smaller = plan.left_is_larger() ? plan.right : plan.left;
  const bool is_small = int64_t{larger.extent} * plan.slices <= kSmallFactorBytes / kSliceRowBytes;
  const auto within_rows = [&](int bursts, int stride) {
    return HeadStart{std::clamp(bursts, 1, DivideUp(plan.slices, stride)), stride};
  };
  larger.head_start = within_rows(kBlockRowBursts / (larger.rows + smaller.rows),
                                  (is_small ? 1 : kSpread) * kBurstSlices);
  smaller.head_start = within_rows(kBurstsOfSmaller, kBurstSlices);
  larger.is_read_once = smaller.spans == 1;
}

void LayOutSharedMemory(Plan& plan) {
  const int slices = plan.stage_slices;
  const auto bytes = [&](const Side& side) {
    return RoundUp(side.rows * slices * kSliceRowBytes, kSwizzleBytes);
  };
  plan.right.offset = bytes(plan.left);
  plan.stage_bytes = plan.right.offset + bytes(plan.right);

  // A tensor core reads whole warpgroups and widths, whatever was loaded. Nobody uses what it makes
  // of the rows beyond a tile, but they have to lie in shared memory.
  const auto reach = [&](const Side& side, int rows) {
    return side.offset + ((slices - 1) * side.rows + rows) * kSliceRowBytes;
  };
  const int overreach =
      std::max(reach(plan.left, plan.warpgroups * kWarpgroupRows), reach(plan.right, plan.width)) -
      plan.stage_bytes;

  const int rounds = plan.rounds();
  const auto after_stages = [&](int trays) {
    return std::max(overreach, rounds > 1 ? trays * plan.tray_bytes : 0);
  };
  const auto stages_beside = [&](int trays) -> int {
    const int room = kMaxSharedBytes - kFirstStageOffset - after_stages(trays);
    const int64_t loads = int64_t{rounds} * DivideUp(plan.slices, slices);
    return std::min<int64_t>(std::min(kMaxStages, room / plan.stage_bytes), loads);
  };
  // Warpgroups that share a tray wait for each other, which pays only if it deepens a short ring
  // that has to wait for memory.
  constexpr int kShortRing = 4;
  const int stages_unshared = stages_beside(plan.warpgroups);
  const bool streams = plan.left.is_read_once || plan.right.is_read_once;
  const bool shares =
      streams && stages_unshared <= kShortRing && stages_beside(1) > stages_unshared;
  plan.trays = shares ? 1 : plan.warpgroups;
  plan.stages = stages_beside(plan.trays);
  plan.trays_offset = kFirstStageOffset + plan.stages * plan.stage_bytes;

  // A block's last tile has a tray for each warpgroup, where the stages were.
  plan.shared_bytes = std::max(plan.trays_offset + after_stages(plan.trays),
                               kFirstStageOffset + plan.warpgroups * plan.tray_bytes);
}

}  // namespace

bool IsAllowed(const Tiling& tiling, const Problem& problem, const Device& device) {
  const auto is_within = [](int value, int most) { return value >= 1 && value <= most; };
  const int weight_rows = tiling.weight_is_left ? tiling.left_rows : tiling.right_rows;
  return is_within(tiling.left_rows, MaxLeftRows(tiling.right_rows)) &&
         is_within(tiling.right_rows, kMaxWidth) &&
         weight_rows % FeatureUnit(problem.is_gated) == 0 &&
         is_within(tiling.left_blocks, kMaxClusterBlocks) &&
         is_within(tiling.right_blocks, kMaxClusterBlocks / tiling.left_blocks) &&
         device.clusters[tiling.left_blocks * tiling.right_blocks] > 0;
}

Plan LayOut(const Tiling& tiling, const Problem& problem, const Device& device) {
  Plan plan = {};
  const bool weight_is_left = plan.weight_is_left = tiling.weight_is_left;
  plan.left = SideOf(weight_is_left ? problem.features : problem.tokens, tiling.left_rows,
                     tiling.left_blocks);
  plan.right = SideOf(weight_is_left ? problem.tokens : problem.features, tiling.right_rows,
                      tiling.right_blocks);
  plan.width = RoundUp(plan.right.rows, kWidthUnit);
  plan.warpgroups = DivideUp(plan.left.rows, kWarpgroupRows);
  plan.clusters = std::min(plan.span_pairs(), device.clusters[plan.cluster_blocks()]);
  plan.slices = DivideUp(problem.depth, kSliceDepth);

  // The tiles that run at once then cover about a square, which has the fewest rows to read.
  constexpr int kPanelRows = 2048;
  const int panels = std::max(1, plan.left.extent / kPanelRows);
  plan.panel_spans = DivideUp(plan.left.spans, panels);

  plan.stage_slices = StageSlices(plan);
  SizeTrays(plan);
  PlanCaching(plan);
  LayOutSharedMemory(plan);
  return plan;
}

}  // namespace sortilege::linear
