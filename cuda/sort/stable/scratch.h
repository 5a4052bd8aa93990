// What the kernels of one stable sort leave for each other in global memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/sort/stable/shape.h"

namespace sortilege::sort::stable {

struct alignas(8) Pair {
  uint32_t element;
  uint32_t index;
};

// Row after row, in one of two forms. Where there are no pairs, an element's index is its place.
struct Items {
  void* elements;
  Pair* pairs;
};

// The part of some scratch that has to start at zero.
struct Zeros {
  void* start;
  size_t bytes;
};

// The keys that have the same leading bits as a row's last kept one.
struct Window {
  uint32_t low;
  uint32_t wanted;  // How many of them are kept. All lesser keys are.
};

// How many keys of a chunk come before each bin of a window, and before its end.
struct alignas(16) ChunkRanks {
  uint32_t before[kWindowBins + 1];
};

struct SelectionScratch {
  Zeros zeros;
  uint32_t (*bin_counts)[kWindowBins];  // For each row and pass.
  Window* windows;                      // Likewise.
  ChunkRanks* chunk_ranks;
  Pair* selected;
};

struct RadixScratch {
  Zeros zeros;
  uint32_t (*digit_counts)[kRadix];  // For each row and pass.
  uint32_t (*tile_states)[kRadix];   // For each pass and tile. See look_back.cuh.
  uint32_t* tickets;                 // For each pass.
  Items spare;                       // Every other pass writes here,
  uint32_t* packed;                  // or else the first of two writes these. See packing.cuh.
  uint32_t* marks;
};

// How much has been written to a region or a leaf. One atomic adds to both.
struct alignas(8) Fill {
  uint32_t slots;
  uint32_t entries;  // The other slots are blank.
};

struct SampleScratch {
  uint32_t* overflows;  // The Detour of each kind that there has been.
  Fill* region_fills;
  Fill* leaf_fills;
  RadixScratch radix;  // For the samples. Its zeros take in all of the above.
  Pair* samples;
  uint64_t* late_regions;  // Those for which the output has no room.
  uint64_t* leaves;
};

struct Scratch {
  SelectionScratch selection;
  RadixScratch radix;
  SampleScratch sample;
};

}  // namespace sortilege::sort::stable
