// The sort's plans, at lengths up to the limit, on whole and partial GPUs.

#include <cstdint>
#include <cstdio>
#include <initializer_list>

#include "cuda/sort/plan.h"

namespace {

using namespace sortilege::sort;

int failures = 0;

void CheckPlan(const Plan& plan, int length, int element_bytes) {
  const auto expect = [&](bool holds, const char* claim) {
    if (holds) return;
    ++failures;
    std::printf("Not so for %d elements of %d bytes on %d multiprocessors: %s\n", length,
                element_bytes, plan.multiprocessors, claim);
  };
  expect(ScratchBytes(plan, length) <= 1.25 * length * element_bytes + 64e6,
         "the scratch is within its limit");
  const int capacity = WithShape(plan.size, [](auto shape) { return shape.kCapacity; });
  if (plan.method == Method::kOneBlock) {
    expect(plan.part_keys <= capacity, "a part fits a block");
    expect(plan.row_parts * plan.part_keys >= length, "the parts cover the row");
    return expect((plan.row_parts - 1) * plan.part_keys < length, "no part is empty");
  }
  if (plan.method == Method::kCounting) {
    return expect(plan.counting_pairs >= 1 && plan.fill_keys >= 1, "every block has work");
  }

  expect(int64_t{plan.tiles} * plan.tile_keys >= length, "the tiles cover the row");
  expect(int64_t{plan.tiles - 1} * plan.tile_keys < length, "no tile is empty");
  expect(plan.tile_keys % kVectorKeys == 0, "each tile is aligned");
  expect(plan.share_keys >= 1 && plan.share_keys <= capacity, "a share fits a block");
  WithShape(plan.tile_size, [&](auto shape) {
    expect(plan.tile_keys <= shape.kSlots, "a tile fits a block");
    expect(plan.buckets <= shape.kMaxBuckets, "each bucket has a counter");
    expect(plan.block_samples <= (plan.sample_blocks == 0 ? shape.kSlots : Large::kSlots),
           "a block holds its samples");
    expect(plan.sample_blocks == 0 || shape.kOwnCells == Large::kOwnCells,
           "the tiles use the cells that were counted");
  });
  const int section_tiles = WithShape(plan.size, [](auto shape) { return shape.kSectionTiles; });
  if (plan.tiles <= section_tiles) {
    expect(length / plan.buckets <= capacity * 0.81, "the mean bucket fits with room to spare");
  } else {
    expect(plan.tiles > Large::kSectionTiles, "only a very long row has several sections");
  }
  expect(plan.columns >= plan.tiles, "each tile has a column");
  if (plan.data == Data::kEven) CheckPlan(StandInFor(plan, length), length, element_bytes);

  expect(plan.block_samples % kBatchKeys == 0, "a block takes whole batches of samples");
  const uint32_t last = SampledIndex(plan, length, CountSamples(plan) - 1);
  expect(last + kVectorKeys - 1 < uint32_t(length), "the sample is inside a misaligned row");
  expect(last >= length * 0.95, "the sample reaches the end of the row");
}

}  // namespace

int main() {
  for (const int multiprocessors : {1, 2, 3, 7, 16, 32, 60, 78, 114, 132, 144}) {
    for (const int element_bytes : {2, 4}) {
      for (int64_t length = 1; length < INT32_MAX; length += length / 500 + 1) {
        CheckPlan(MakePlan(length, element_bytes, multiprocessors), length, element_bytes);
      }
      for (int length = 1; length < 200'000; ++length) {
        CheckPlan(MakePlan(length, element_bytes, multiprocessors, Size::kSmall, /*rows=*/100),
                  length, element_bytes);
      }
      CheckPlan(MakePlan(INT32_MAX, element_bytes, multiprocessors), INT32_MAX, element_bytes);
    }
  }
  return failures != 0;
}
