#include "cuda/sort/plan.h"

#include <algorithm>
#include <type_traits>

#include "cuda/common/integers.h"

namespace sortilege::sort {
namespace {

int CapacityOf(Size size) {
  return WithShape(size, [](auto shape) { return shape.kCapacity; });
}

// Buckets differ in size, by less where the sample is larger. A *fill* is their mean size, in
// hundredths of a block's capacity, at which hardly any overflows.
constexpr int kFill = 80;
constexpr int kBucketSamples = 320;

int KeysAt(Size size, int fill) { return CapacityOf(size) * fill / 100; }

// For rows that take one wave of blocks, each of which can afford the whole sample.
struct SelfSampled {
  Size tile_size;
  Size size;
  int buckets;  // For each multiprocessor.
  int samples;
  int fill;
};
constexpr SelfSampled kSelfSampled[] = {{Size::kSmall, Size::kSmall, 1, 4096, 45},
                                        {Size::kMedium, Size::kMedium, 1, 8192, 54},
                                        {Size::kMedium, Size::kTwin, 2, 12288, 50}};

void CutIntoTiles(int length, int most, Plan* plan) {
  plan->tile_keys = RoundUp(DivideUp(length, most), kBatchKeys);
  plan->tiles = DivideUp(length, plan->tile_keys);
}

bool PlanSelfSampled(int length, Plan* plan) {
  constexpr int kLeastTileKeys = 768;  // With fewer, a block saves less than its runs cost.
  for (const auto [tile_size, size, buckets, samples, fill] : kSelfSampled) {
    if (length > plan->multiprocessors * buckets * KeysAt(size, fill)) continue;
    plan->tile_size = tile_size;
    plan->size = size;
    const int blocks = std::min(plan->multiprocessors, DivideUp(length, kLeastTileKeys));
    CutIntoTiles(length, blocks, plan);
    plan->buckets = blocks * buckets;
    plan->block_samples = samples;
    return true;
  }
  return false;
}

// Blocks work in waves, so a whole number of them wastes nothing.
int InWholeWaves(int length, int keys, Size size, const Plan& plan) {
  const int resident = WithShape(size, [](auto shape) { return shape.kResidentBlocks; });
  return RoundUp(DivideUp(length, keys), resident * plan.multiprocessors);
}

// Twin blocks hide each other's waits, which one large block cannot. But they make for more
// and shorter runs, so they serve only while one gather spans all the tiles.
void PlanWaves(int length, bool allows_twins, Plan* plan) {
  const int most_twin_tiles = allows_twins ? Twin::kSectionTiles : 0;
  for (const Size size : {Size::kTwin, Size::kLarge}) {
    plan->tile_size = size;
    CutIntoTiles(length, InWholeWaves(length, CapacityOf(size), size, *plan), plan);
    if (plan->tiles <= most_twin_tiles) break;
  }

  // A row that is too long for buckets that fit a block has few, long ones, which are split again.
  // The limit on their number keeps the stripes small.
  constexpr int kMostLongBuckets = 1536;
  const int long_bucket_keys = std::max(1 << 20, length / kMostLongBuckets);
  const bool has_sections = plan->tiles > Large::kSectionTiles;
  plan->size = plan->tiles <= most_twin_tiles || has_sections ? Size::kTwin : Size::kLarge;
  plan->buckets = InWholeWaves(length, has_sections ? long_bucket_keys : KeysAt(plan->size, kFill),
                               plan->size, *plan);
  plan->sample_blocks = plan->multiprocessors;
  plan->block_samples = std::min(
      RoundUp(plan->buckets / plan->sample_blocks * kBucketSamples, kBatchKeys), Large::kSlots);
}

}  // namespace

Plan MakePlan(int length, int element_bytes, int multiprocessors, bool allows_twins) {
  Plan plan = {};
  // One wave of tiles has to be within one gather.
  plan.multiprocessors = multiprocessors = std::min(multiprocessors, Small::kSectionTiles);
  if (length <= Medium::kCapacity) {
    plan.method = Method::kOneBlock;
    plan.size = length <= Small::kCapacity ? Size::kSmall : Size::kMedium;
  } else if (element_bytes == sizeof(uint16_t)) {
    constexpr int kLeastPairKeys = 8192;
    plan.method = Method::kCounting;
    plan.counting_pairs = std::min(DivideUp(multiprocessors, 2), DivideUp(length, kLeastPairKeys));
    plan.fill_keys = RoundUp(std::min(DivideUp(length, 4 * multiprocessors), 1 << 16), 4096);
  } else {
    plan.method = Method::kBuckets;
    if (!PlanSelfSampled(length, &plan)) PlanWaves(length, allows_twins, &plan);
    plan.share_keys = std::min(length / plan.buckets * 5 / 4, KeysAt(plan.size, 90));
    plan.stratum = UINT32_MAX / (CountSamples(plan) / kClumpKeys);
  }
  return plan;
}

size_t LayOutScratch(const Plan& plan, int length, void* base, Scratch* scratch) {
  size_t bytes = 0;
  const auto take = [&](auto*& array, size_t count) {
    array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(uintptr_t(base) + bytes);
    bytes +=
        (count * sizeof(*array) + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
  };
  if (plan.method == Method::kCounting) take(scratch->key_counts, kShortKeys + kPages);
  if (plan.method != Method::kBuckets) return bytes;

  take(scratch->keys, length);
  take(scratch->stripes, size_t(plan.buckets / kStripeBuckets + 1) * plan.tiles);
  take(scratch->sample_ranges, plan.sample_blocks);
  take(scratch->cell_counts, kThreads * Large::kOwnCells);
  take(scratch->agenda, 1);

  // A segment is longer than a block's capacity, unless it is a bucket of a row with several
  // sections. Each has one short piece in each section.
  const int blockfuls = length / CapacityOf(plan.size) + 1;
  const int shares = length / plan.share_keys;
  const int sections =
      DivideUp(plan.tiles, WithShape(plan.size, [](auto shape) { return shape.kSectionTiles; }));
  const int segments = std::max(blockfuls, sections > 1 ? plan.buckets : 0);
  for (const int parity : {0, 1}) {
    take(scratch->segments[parity], segments);
    take(scratch->pieces[parity], shares + std::max(blockfuls, plan.buckets * sections));
  }
  take(scratch->moved, segments);
  // Two leaves in a row are too long for one block, unless different warps listed them.
  for (Span*& leaves : scratch->leaves) take(leaves, 2 * blockfuls + shares + 2 * segments);
  return bytes;
}

}  // namespace sortilege::sort
