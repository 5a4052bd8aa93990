// The sizes of a block's work. Each kernel is compiled for a few, since a scan over many bins and a
// repair of many keys to a thread take their full time however few keys there are.
#pragma once

namespace sortilege::sort {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / 32;
constexpr int kVectorKeys = 4;   // In 16 bytes.
constexpr int kBatchKeys = 128;  // What a warp takes at a time.

// The arguments count for each thread. One that reads its own keys or counters as vectors meets no
// bank conflict if it has an odd number of vectors.
template <int kKeys, int kBins, int kCounters, int kCells, int kRuns, int kResident>
struct Shape {
  static constexpr int kOwnKeys = kKeys;
  static constexpr int kOwnBins = kBins;          // For sorting in the block.
  static constexpr int kOwnCounters = kCounters;  // For grouping a tile by bucket.
  static constexpr int kOwnCells = kCells;        // In the table that gives a key its bucket.
  static constexpr int kOwnRuns = kRuns;          // For gathering a bucket.
  static constexpr int kResidentBlocks = kResident;

  static constexpr int kSlots = kThreads * kKeys;
  static constexpr int kCapacity = kSlots - kVectorKeys;  // The rest is to align the output.
  static constexpr int kMaxBuckets = kThreads * kCounters;
  static constexpr int kSectionTiles = kThreads * kRuns;  // As many as one gather spans.
};

using Small = Shape<12, 12, 4, 4, 1, 2>;
using Medium = Shape<28, 20, 4, 8, 1, 1>;
using Twin = Shape<28, 12, 4, 16, 2, 2>;  // As many keys, but two blocks to a multiprocessor.
using Large = Shape<60, 28, 12, 16, 8, 1>;
using Wide = Shape<60, 28, 20, 16, 16, 1>;  // As many keys, but twice the tiles and buckets.

enum class Size { kSmall, kMedium, kTwin, kLarge, kWide };

// Returns use(shape), with a value of the shape's type.
template <typename Use>
constexpr auto WithShape(Size size, Use use) {
  if (size == Size::kSmall) return use(Small());
  if (size == Size::kMedium) return use(Medium());
  if (size == Size::kTwin) return use(Twin());
  return size == Size::kLarge ? use(Large()) : use(Wide());
}

// Plans use no more, since one gather has to span a wave of tiles.
constexpr int kMaxMultiprocessors = Small::kSectionTiles;

constexpr int kMaxRankedKeys = 10 * kThreads;

// Counting splits a range of keys into this many digits.
constexpr int kDigitBits = 10;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kOwnDigits = kDigits / kThreads;

// A 16-bit key is a page and a digit.
constexpr int kShortKeys = 1 << 16;
constexpr int kPages = kShortKeys / kDigits;

}  // namespace sortilege::sort
