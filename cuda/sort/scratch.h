// What the kernels of one sort leave for each other in global memory.
#pragma once

#include <cstdint>

#include "cuda/sort/shape.h"

namespace sortilege::sort {

// Both ends are included. It starts empty.
struct KeyRange {
  uint32_t low = UINT32_MAX;
  uint32_t high = 0;
};

// Some places in the output.
struct Span {
  uint32_t start;
  uint32_t count;
};

// The keys of a span that is too long for one block. See overflow.cuh.
struct alignas(16) Segment {
  Span span;
  KeyRange window;       // See digits.cuh.
  KeyRange range;        // Exact, once all the pieces are counted.
  uint32_t low_strays;   // How many keys were set aside, below
  uint32_t high_strays;  // and above the window.
  alignas(16) uint32_t counts[kDigits];
};

// As much of a segment as one block takes.
struct alignas(16) Piece {
  uint32_t segment;
  uint32_t offset;  // In the segment.
  uint32_t count;
  uint32_t source;   // The place of its first key. While the keys are still in tiles, that counts
  uint32_t bucket;   // among those of this bucket
  uint32_t section;  // in this section.
};

// Hands out some items of work, and tells when all are done.
struct Queue {
  uint32_t taken;
  uint32_t done;
};

// The lengths of one level's lists.
struct Level {
  uint32_t segments;
  uint32_t pieces;
  uint32_t leaves;
  Queue counting;
  Queue sorting;
  Queue moving;
};

// A bucket, the segments that come of splitting it until a digit is one key, and an empty level.
constexpr int kLevels = 1 + (32 + kDigitBits - 1) / kDigitBits + 1;

// It starts at zero.
struct Agenda {
  uint32_t started_blocks;   // Of those that sort buckets.
  uint32_t finished_blocks;  // These read the tiles no more.
  uint32_t taken_buckets;    // Beyond the first of each block.
  uint32_t seen_buckets;     // These are either listed, or short enough for one block.
  Level levels[kLevels];
};

// Where each bucket starts in each tile. Tiles are written one at a time and buckets are read one
// at a time, so the table is cut into stripes of a few buckets, which suits both. Writing less than
// a 32-byte sector would be much slower.
constexpr int kStripeBuckets = 16;
struct alignas(32) Stripe {
  uint16_t starts[kStripeBuckets];
};

// The samples that fall in one bucket. It starts at zero.
struct BucketSample {
  uint32_t count;
  uint32_t inverted_low;
  uint32_t high;
};

// What the kernels that take a large sample find out.
struct alignas(16) Findings {
  KeyRange ranges[kMaxMultiprocessors];  // One from each block.
  uint32_t cell_counts[kThreads * Large::kOwnCells];
  BucketSample buckets[Wide::kMaxBuckets];
  bool is_even;
};

struct Scratch {
  // For 32-bit keys.
  uint32_t* keys;   // Tile after tile, each grouped by bucket. Or parts to be merged.
  Stripe* stripes;  // Stripe by stripe, and then column by column.
  Findings* findings;
  Agenda* agenda;
  Segment* segments[2];  // The levels use these in turns.
  Piece* pieces[2];
  uint32_t (*moved)[kDigits];  // For each segment of a level, how many keys have a place.
  Span* leaves[kLevels];       // Parts of segments that are short enough for one block.

  // For 16-bit keys: a count for each key, and then one for each page.
  uint32_t* key_counts;
};

}  // namespace sortilege::sort
