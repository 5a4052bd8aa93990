// The linear layer's plans, on whole and partial GPUs.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <tuple>
#include <utility>

#include "cuda/linear/choice.h"
#include "cuda/linear/plan.h"
#include "cuda/linear/plan_cache.h"

namespace {

using namespace sortilege::linear;

// Clusters form within a group of multiprocessors.
Device DeviceOf(std::initializer_list<int> groups, int largest_cluster = kMaxClusterBlocks) {
  Device device = {};
  for (int blocks = 1; blocks <= largest_cluster; ++blocks) {
    for (const int group : groups) device.clusters[blocks] += group / blocks;
  }
  return device;
}

const Device kH100 = DeviceOf({18, 18, 18, 18, 16, 16, 16, 10, 2});
int failures = 0;

void Expect(bool holds, const char* claim, const Problem& problem, const Device& device) {
  if (holds) return;
  ++failures;
  std::printf("Not so for %d x %d x %d on %d multiprocessors: %s\n", problem.tokens,
              problem.features, problem.depth, device.clusters[1], claim);
}

void CheckTiling(const Tiling& tiling, const Problem& problem, const Device& device) {
  const auto expect = [&](bool holds, const char* claim) { Expect(holds, claim, problem, device); };
  expect(IsAllowed(tiling, problem, device), "the tiling is allowed");
  const Plan plan = LayOut(tiling, problem, device);
  expect(plan.clusters >= 1 && plan.clusters <= device.clusters[plan.cluster_blocks()],
         "all clusters run at once");
  expect(plan.shared_bytes <= kMaxSharedBytes, "shared memory suffices");
  const bool needs_one_stage = plan.rounds() == 1 && plan.stage_slices == plan.slices;
  expect(plan.stages >= (needs_one_stage ? 1 : 2) && plan.stages <= kMaxStages,
         "a stage can be held while the next is awaited");

  const int last_stage = kFirstStageOffset + (plan.stages - 1) * plan.stage_bytes;
  const auto check_side = [&](const Side& side, int rows_read) {
    expect(side.rows <= side.extent && side.rows <= rows_read, "a tile lies inside its factor");
    expect(int64_t{side.rows} * side.blocks * side.spans >= side.extent, "the tiles cover it");
    const int rows = (plan.stage_slices - 1) * side.rows + rows_read;
    expect(last_stage + side.offset + rows * kSliceRowBytes <= plan.shared_bytes,
           "the tensor cores read inside shared memory");
  };
  check_side(plan.left, plan.warpgroups * kWarpgroupRows);
  check_side(plan.right, plan.width);

  const int last_trays_end = kFirstStageOffset + plan.warpgroups * plan.tray_bytes;
  expect(last_trays_end <= plan.shared_bytes, "the last tile's trays fit");
  expect(
      plan.rounds() == 1 || (last_trays_end <= plan.trays_offset &&
                             plan.trays_offset + plan.trays * plan.tray_bytes <= plan.shared_bytes),
      "the other tiles' trays fit behind those");
}

void CheckDevice(const Device& device) {
  for (const int tokens : {1, 3, 8, 35, 64, 129, 500, 2053, 420'000, 2'000'000'000}) {
    for (const int features : {1, 7, 16, 128, 1008, 4096, 50'257, 262'208, 2'000'000'000}) {
      if (int64_t{tokens} * features > int64_t{1} << 36) continue;  // No GPU holds the output.
      for (const int depth : {1, 64, 576, 14'336, 2'000'000'000}) {
        const Problem problem = {tokens, features, depth, features % 16 == 0 && depth % 3 == 0};
        CheckTiling(ChooseTiling(problem, device), problem, device);
        for (const Tiling& each : CandidateTilings(problem, device)) {
          CheckTiling(each, problem, device);
        }
      }
    }
  }
}

void CheckChoices() {
  for (const int tokens : {1, 16, 64, 256, 8192}) {
    const Problem problem = {tokens, 5120, 2048, false};
    const Plan plan = LayOut(ChooseTiling(problem, kH100), problem, kH100);
    const auto expect = [&](bool holds, const char* claim) {
      Expect(holds, claim, problem, kH100);
    };
    expect(plan.clusters * plan.cluster_blocks() >= 64, "much of the device has work");
    expect(tokens > 256 || plan.rounds() == 1, "a small batch takes one round");
    expect(tokens < 8192 || plan.width > 128, "a large batch takes wide tiles");
  }
}

// linear_kernel_test.py counts on these.
void CheckSharedTrays() {
  const std::pair<Tiling, Problem> cases[] = {{{false, 192, 112, 1, 1}, {192, 14'912, 192}},
                                              {{false, 192, 112, 1, 2}, {190, 45'008, 704}},
                                              {{true, 128, 224, 2, 1}, {222, 45'008, 704}}};
  for (const auto& [tiling, problem] : cases) {
    Expect(LayOut(tiling, problem, kH100).shares_tray(), "the warpgroups share a tray", problem,
           kH100);
  }
}

auto Outline(const Plan& plan) {
  return std::tuple(plan.weight_is_left, plan.left.extent, plan.left.rows, plan.left.blocks,
                    plan.right.extent, plan.right.rows, plan.right.blocks, plan.slices,
                    plan.clusters);
}

void CheckCache() {
  const Device devices[] = {kH100, DeviceOf({16}, 2)};
  // Each differs from the first in one field.
  const Problem problems[] = {{64, 5120, 2048, false}, {65, 5120, 2048, false},
                              {64, 4096, 2048, false}, {64, 5120, 1024, false},
                              {64, 5120, 2048, true},  {64, 5120, 2048, false, 2}};
  for (const size_t capacity : {5, 100}) {
    PlanCache cache(capacity);
    size_t made = 0;
    for (const int number : {0, 1}) {
      const Device& device = devices[number];
      for (const Problem& problem : problems) {
        const Plan fresh = LayOut(ChooseTiling(problem, device), problem, device);
        for (const char* claim : {"a new plan is right", "a remembered plan is right"}) {
          const Plan plan = cache.Get(problem, device, number);
          Expect(Outline(plan) == Outline(fresh), claim, problem, device);
        }
        Expect(cache.size() == made++ % capacity + 1,
               "each plan is kept once, until the cache is full", problem, device);
      }
    }
  }
}

}  // namespace

int main() {
  CheckDevice(kH100);
  CheckDevice(DeviceOf({16, 16, 16, 14, 14, 14, 12, 12}));  // As many as an H100 PCIe has.
  CheckDevice(DeviceOf({16}, 2));
  CheckDevice(DeviceOf({1}, 1));
  CheckChoices();
  CheckSharedTrays();
  CheckCache();
  return failures == 0 ? 0 : 1;
}
