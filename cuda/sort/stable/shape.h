// The sizes that the stable sort's kernels and plans agree on.
#pragma once

#include "cuda/sort/shape.h"

namespace sortilege::sort::stable {

// With few keys to a thread a network ends sooner, and with many it does less work.
constexpr int kFewNetworkKeys = 8;
constexpr int kManyNetworkKeys = 32;
constexpr int kMaxNetworkLength = kThreads * kManyNetworkKeys;
constexpr int kMaxStridedLength = kMaxNetworkLength / 2;  // Longer rows are sooner copied.

// Where few are kept, a network takes only the first of each *group* of a thread's keys.
constexpr int kGroupKeys = 8;
constexpr int kOwnGroups = kManyNetworkKeys / kGroupKeys;

// A radix sort takes a pass for each byte.
constexpr int kRadixBits = 8;
constexpr int kRadix = 1 << kRadixBits;
constexpr int kFewTileKeys = 4;  // For each thread.
constexpr int kManyTileKeys = 16;

// A sample sort splits a row into *regions*, and each of those into *leaves*, which fit a block.
// With this many samples, about one leaf in 10^7 is twice as long as the mean, and overflows.
constexpr int kMaxWays = 256;
constexpr int kOwnLeafKeys = 16;
constexpr int kLeafCapacity = kThreads * kOwnLeafKeys;
constexpr int kMeanLeafKeys = kLeafCapacity / 2;
constexpr int kLeafSamples = 48;
constexpr int kSectorEntries = 4;

// Each pass of a selection by the grid settles this many bits of the last kept key.
constexpr int kWindowBits = 11;
constexpr int kWindowBins = 1 << kWindowBits;
constexpr int WindowPasses(int element_bytes) { return (8 * element_bytes - 1) / kWindowBits + 1; }

}  // namespace sortilege::sort::stable
