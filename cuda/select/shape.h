// The sizes that the selection code and the launch plans agree on.
#pragma once

namespace sortilege::select {

// A cluster has 1, 2, 3, 4, 8 or 16 blocks.
constexpr int kMaxClusterBlocks = 16;
constexpr int NextSmallerCluster(int blocks) { return blocks > 4 ? blocks / 2 : blocks - 1; }
constexpr int NextLargerCluster(int blocks) { return blocks < 4 ? blocks + 1 : blocks * 2; }

// At each step through a row, a thread loads one vector. A scan has a batch of steps in flight.
constexpr int kVectorBytes = 16;
constexpr int kScanSteps = 10;

// A scan remembers the maximum of each chunk of a thread's steps. Longer rows are read twice.
constexpr int kChunkSteps = 2;

// Up to this k, the k largest are gathered in one block.
constexpr int kMaxGatheredK = 1024;

struct BlockShape {
  int threads;
  int per_multiprocessor;
  int max_chunks;       // That a thread remembers.
  int max_candidates;   // That a gather holds.
  int gather_bin_bits;  // Of the histogram that shares their space.

  // The longest row that such a block can take alone.
  constexpr int MaxLoneRowBytes() const {
    return max_chunks * kChunkSteps * threads * kVectorBytes;
  }
};

// With this many bins, a float32 row of up to 2^21 elements takes four radix passes at most.
constexpr BlockShape kUsualBlock = {512, 2, 20, 3072, 13};

// A short row's time is mostly spent waiting, so it pays to have more rows under way. Such a block
// has no peers.
constexpr BlockShape kSmallBlock = {128, 8, 10, kMaxGatheredK, 11};

// Its bound comes of only 512 maxima, or 1,024 of 16 bits. Past this k, that lets too many through.
constexpr int MostBoundedK(int element_bytes) { return element_bytes == 2 ? 624 : 432; }

// Each file is compiled for one shape. So host code that two files share must use nothing below.
#ifndef SORTILEGE_BLOCK
#define SORTILEGE_BLOCK kUsualBlock
#endif

constexpr int kThreads = SORTILEGE_BLOCK.threads;
constexpr bool kIsSmallBlock = kThreads == kSmallBlock.threads;
constexpr int kWarps = kThreads / 32;
constexpr int kBlocksPerMultiprocessor = SORTILEGE_BLOCK.per_multiprocessor;
constexpr int kMaxChunks = SORTILEGE_BLOCK.max_chunks;
constexpr int kMaxRememberedSteps = kChunkSteps * kMaxChunks;
constexpr int kMaxCandidates = SORTILEGE_BLOCK.max_candidates;
constexpr int kGatherBinBits = SORTILEGE_BLOCK.gather_bin_bits;

}  // namespace sortilege::select
