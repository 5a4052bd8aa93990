// The sizes that the kernel and its plans agree on.
//
// A tensor core multiplies a *left* factor by a *right* one. Either can be the weight.
#pragma once

namespace sortilege::linear {

constexpr int kElementBytes = 2;
constexpr int kAlignmentBytes = 16;

// A warpgroup multiplies this many rows of the left factor by a *width* of rows of the right one.
// There is a kernel for each width that the tensor cores have.
constexpr int kWarpgroupRows = 64;
constexpr int kWarpgroupThreads = 128;
constexpr int kWidthUnit = 8;
constexpr int kMaxWidth = 256;

// A third warpgroup leaves each too few registers for the widest sums.
constexpr int kMaxWidthOfThree = 160;
constexpr int MaxWarpgroups(int width) { return width <= kMaxWidthOfThree ? 3 : 2; }
constexpr int MaxLeftRows(int width) { return MaxWarpgroups(width) * kWarpgroupRows; }

// Up to this width, registers hold the addends while a tile is multiplied.
constexpr int kMaxWidthOfHeldAddends = 64;

// The depth is cut into slices. A row of a slice is as long as the swizzle of shared memory.
constexpr int kSliceDepth = 64;
constexpr int kSliceRowBytes = kSliceDepth * kElementBytes;
constexpr int kSwizzleBytes = 8 * kSliceRowBytes;

constexpr int kMaxStages = 16;
constexpr int kMaxClusterBlocks = 4;
constexpr int kMaxSharedBytes = 227 * 1024;

// The barriers come first in shared memory, and then the stages.
constexpr int kFirstStageOffset = kSwizzleBytes;

// A row is prefetched in bursts of this many slices.
constexpr int kBurstSlices = 4;

// A gated weight is loaded as runs of this many rows from each of its halves in turn.
constexpr int kGateRun = 8;

// A block has one more warpgroup, of helpers: a warp to load each factor, and two that store.
constexpr int kLoaders = 2;
constexpr int BlockThreads(int warpgroups) { return (warpgroups + 1) * kWarpgroupThreads; }

}  // namespace sortilege::linear
