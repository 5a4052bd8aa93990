// How rows are sorted. That depends on their shape and on the GPU, and never on their values.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cuda/sort/carver.h"
#include "cuda/sort/scratch.h"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

enum class Method {
  kOneBlock,  // To a row, or to each of its parts, which are then merged.
  kCounting,  // For 16-bit elements.
  kBuckets,   // For 32-bit ones.
};

// A row is *even* if few of its keys are in buckets that have to be split. See probe.cu.
enum class Data { kAny, kEven, kUneven };

struct Plan {
  Method method;
  Size size;  // Of the blocks that sort.
  int multiprocessors;

  // For kOneBlock.
  int row_parts;
  int part_keys;       // The last part may have fewer.
  int64_t spare_keys;  // For merging.

  // For kCounting.
  int counting_pairs;  // Of blocks.
  int fill_keys;       // The most that one block writes.

  // For kBuckets.
  Data data;  // On other data, its kernels do nothing.
  Size tile_size;
  int tiles;
  int tile_keys;
  int columns;  // Of the stripes. Each tile has one.
  int buckets;
  int share_keys;     // What overflow.cuh aims to give a block at a time.
  int sample_blocks;  // Or 0, where each block that groups a tile takes the whole sample itself.
  int block_samples;
  uint32_t stratum;  // The share of the row that each clump of the sample stands for, of 2^32.
};

// Past this many, merging a row's parts takes nearly as long as a radix sort.
constexpr int kMaxRowParts = 4;

// Whether Method::kOneBlock takes such rows. The other methods take one row at a time.
bool SuitsOneBlock(int64_t rows, int length, int element_bytes, int multiprocessors);

// `length` is at least 1. Tests raise `least`, so that a short row has larger blocks.
Plan MakePlan(int length, int element_bytes, int multiprocessors, Size least = Size::kSmall,
              int64_t rows = 1);

// What runs in place of a plan that is only for even data. It uses that plan's sample.
Plan StandInFor(const Plan& plan, int length);

// Lays the scratch out from `base` on, and returns how many bytes that takes.
size_t LayOutScratch(const Plan& plan, int length, void* base, Scratch* scratch);

// For the plan and for any stand-in.
size_t ScratchBytes(const Plan& plan, int length);

// A hash whose high bits look random.
constexpr uint32_t Scramble(uint32_t number) {
  number *= 0x9e3779b1;
  return (number ^ number >> 15) * 0x85ebca6b;
}

// A hashed place in one of some equal strata of 2^32. At even steps, a sample of periodic data
// could find one value throughout.
constexpr uint32_t PlaceInStratum(uint32_t number, uint32_t stratum) {
  return number * stratum + uint32_t(uint64_t{Scramble(number)} * stratum >> 32);
}

// The sample is made of clumps of neighbouring elements, which cost no more to read than one.
constexpr int kClumpKeys = 8;

constexpr int CountSamples(const Plan& plan) {
  return std::max(plan.sample_blocks, 1) * plan.block_samples;
}

// Where a sample is, from the first aligned element of the row.
constexpr uint32_t SampledIndex(const Plan& plan, uint32_t length, uint32_t sample) {
  const uint32_t fraction = PlaceInStratum(sample / kClumpKeys, plan.stratum);
  return uint32_t(uint64_t{fraction} * ((length - kVectorKeys) / kClumpKeys) >> 32) * kClumpKeys +
         sample % kClumpKeys;
}

}  // namespace sortilege::sort
