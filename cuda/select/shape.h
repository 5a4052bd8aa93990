// The sizes that the selection code and the launch plans agree on.
#pragma once

namespace sortilege::select {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / 32;
constexpr int kBlocksPerMultiprocessor = 2;

// A cluster has 1, 2, 3, 4, 8 or 16 blocks.
constexpr int kMaxClusterBlocks = 16;
constexpr int NextSmallerCluster(int blocks) { return blocks > 4 ? blocks / 2 : blocks - 1; }
constexpr int NextLargerCluster(int blocks) { return blocks < 4 ? blocks + 1 : blocks * 2; }

// At each step through a row, a thread loads one vector. A scan has a batch of steps in flight.
constexpr int kVectorBytes = 16;
constexpr int kScanSteps = 10;

// A scan remembers the maximum of each chunk of a thread's steps. Longer rows are read twice.
constexpr int kChunkSteps = 2;
constexpr int kMaxChunks = 20;
constexpr int kMaxRememberedSteps = kChunkSteps * kMaxChunks;

// Up to kMaxGatheredK, the k largest are gathered in one block, among at most kMaxCandidates.
constexpr int kMaxGatheredK = 1024;
constexpr int kMaxCandidates = 3072;

}  // namespace sortilege::select
