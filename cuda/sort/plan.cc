#include "cuda/sort/plan.h"

#include <algorithm>
#include <utility>

#include "cuda/common/integers.h"

namespace sortilege::sort {
namespace {

int CapacityOf(Size size) {
  return WithShape(size, [](auto shape) { return shape.kCapacity; });
}

int SectionTilesOf(Size size) {
  return WithShape(size, [](auto shape) { return shape.kSectionTiles; });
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
  plan->columns = plan->tile_size == Size::kWide ? Wide::kSectionTiles : plan->tiles;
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

void CutIntoWavesOfTiles(int length, Size size, Plan* plan) {
  plan->tile_size = size;
  CutIntoTiles(length, InWholeWaves(length, CapacityOf(size), size, *plan), plan);
}

// For buckets that fit a block, where one gather spans all the tiles. Twin blocks come first, since
// they hide each other's waits.
bool PlanShortBuckets(int length, Size least, Plan* plan) {
  constexpr std::pair<Size, Size> kTilesAndBuckets[] = {{Size::kTwin, Size::kTwin},
                                                        {Size::kLarge, Size::kTwin},
                                                        {Size::kLarge, Size::kLarge},
                                                        {Size::kWide, Size::kWide}};
  for (const auto& [tile_size, size] : kTilesAndBuckets) {
    CutIntoWavesOfTiles(length, tile_size, plan);
    if (size < least || plan->tiles > SectionTilesOf(size)) continue;
    plan->size = size;
    plan->data = size == Size::kWide ? Data::kEven : Data::kAny;
    plan->buckets = std::min(InWholeWaves(length, KeysAt(size, kFill), size, *plan),
                             WithShape(tile_size, [](auto shape) { return shape.kMaxBuckets; }));
    return true;
  }
  return false;
}

// Each is split again. Longer ones are gathered in longer runs, until their digits get too coarse.
void PlanLongBuckets(int length, Plan* plan) {
  constexpr int kBucketKeys = 1 << 21;
  CutIntoWavesOfTiles(length, Size::kLarge, plan);
  plan->size = Size::kTwin;
  plan->buckets = InWholeWaves(length, kBucketKeys, plan->size, *plan);
}

void PlanWaves(int length, Size least, Plan* plan) {
  if (!PlanShortBuckets(length, least, plan)) PlanLongBuckets(length, plan);
  plan->sample_blocks = plan->multiprocessors;
  plan->block_samples = std::min(
      RoundUp(plan->buckets / plan->sample_blocks * kBucketSamples, kBatchKeys), Large::kSlots);
}

int ShareKeys(const Plan& plan, int length) {
  return std::min<int64_t>(length / plan.buckets * int64_t{5} / 4, KeysAt(plan.size, 90));
}

int CountRowParts(int length) {
  int parts = 1;
  while (DivideUp(length, parts) > Large::kCapacity) parts *= 2;
  return parts;
}

}  // namespace

bool SuitsOneBlock(int64_t rows, int length, int element_bytes, int multiprocessors) {
  if (length <= Medium::kCapacity) return true;
  // A radix sort of 16 bits takes too few passes for a merge to pay.
  const int most_parts = element_bytes == sizeof(uint32_t) ? kMaxRowParts : 1;
  const int parts = CountRowParts(length);
  return parts <= most_parts && rows > 1 && rows * parts >= multiprocessors / 2;
}

Plan MakePlan(int length, int element_bytes, int multiprocessors, Size least, int64_t rows) {
  Plan plan = {};
  plan.multiprocessors = multiprocessors = std::min(multiprocessors, kMaxMultiprocessors);
  if (SuitsOneBlock(rows, length, element_bytes, multiprocessors)) {
    plan.method = Method::kOneBlock;
    plan.size = length <= Small::kCapacity    ? Size::kSmall
                : length <= Medium::kCapacity ? Size::kMedium
                                              : Size::kLarge;
    plan.row_parts = CountRowParts(length);
    plan.part_keys = DivideUp(length, plan.row_parts);
    plan.spare_keys = plan.row_parts == 1 ? 0 : rows * length;
  } else if (element_bytes == sizeof(uint16_t)) {
    constexpr int kLeastPairKeys = 8192;
    plan.method = Method::kCounting;
    plan.counting_pairs = std::min(DivideUp(multiprocessors, 2), DivideUp(length, kLeastPairKeys));
    plan.fill_keys = RoundUp(std::min(DivideUp(length, 4 * multiprocessors), 1 << 16), 4096);
  } else {
    plan.method = Method::kBuckets;
    if (!PlanSelfSampled(length, &plan)) PlanWaves(length, least, &plan);
    plan.share_keys = ShareKeys(plan, length);
    plan.stratum = UINT32_MAX / (CountSamples(plan) / kClumpKeys);
  }
  return plan;
}

Plan StandInFor(const Plan& plan, int length) {
  Plan stand_in = plan;
  stand_in.data = Data::kUneven;
  PlanLongBuckets(length, &stand_in);
  stand_in.share_keys = ShareKeys(stand_in, length);
  return stand_in;
}

size_t LayOutScratch(const Plan& plan, int length, void* base, Scratch* scratch) {
  Carver take(base);
  if (plan.spare_keys != 0) take(scratch->keys, plan.spare_keys);
  if (plan.method == Method::kCounting) take(scratch->key_counts, kShortKeys + kPages);
  if (plan.method != Method::kBuckets) return take.bytes();

  take(scratch->findings, 1);  // First, so that a stand-in has them in the same place.
  take(scratch->keys, length);
  take(scratch->stripes, size_t(plan.buckets / kStripeBuckets + 1) * plan.columns);
  take(scratch->agenda, 1);

  // A segment is longer than a block's capacity, unless it is a bucket of a row with several
  // sections. Each has one short piece in each section.
  const int blockfuls = length / CapacityOf(plan.size) + 1;
  const int shares = length / plan.share_keys;
  const int sections = DivideUp(plan.tiles, SectionTilesOf(plan.size));
  const int segments = std::max(blockfuls, sections > 1 ? plan.buckets : 0);
  for (const int parity : {0, 1}) {
    take(scratch->segments[parity], segments);
    take(scratch->pieces[parity], shares + std::max(blockfuls, plan.buckets * sections));
  }
  take(scratch->moved, segments);
  // Two leaves in a row are longer than a share, unless different warps listed them.
  for (Span*& leaves : scratch->leaves) take(leaves, 3 * (shares + 1) + 2 * segments);
  return take.bytes();
}

size_t ScratchBytes(const Plan& plan, int length) {
  Scratch unused;
  const size_t bytes = LayOutScratch(plan, length, nullptr, &unused);
  if (plan.data != Data::kEven) return bytes;
  return std::max(bytes, LayOutScratch(StandInFor(plan, length), length, nullptr, &unused));
}

}  // namespace sortilege::sort
