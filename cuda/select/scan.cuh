// The one full read of a row on the way to a small k. It keeps only maxima.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/select/row.cuh"

namespace sortilege::select {

// The largest levels that a thread saw. In a small cluster it keeps one for its even elements and
// one for its odd ones, so that the cluster still has twice kMaxGatheredK of them.
template <typename Row>
struct ThreadMaxima {
  static constexpr int kParts = std::max(2 * kMaxGatheredK / (Row::kBlocks * kThreads), 1);
  uint32_t parts[kParts];

  __device__ uint32_t Max() const { return MaxOf(parts); }
};

// For each thread, the maximum of each chunk of its steps. They tell which vectors to read again.
struct ChunkMaxima {
  uint32_t maxima[kMaxChunks][kThreads];

  __device__ uint32_t& operator[](int chunk) { return maxima[chunk][threadIdx.x]; }
};
static_assert(kScanSteps % kChunkSteps == 0 && kMaxRememberedSteps % kScanSteps == 0,
              "Batches have to hold whole chunks, and be remembered whole");

template <typename Row>
using ScanBatch = typename Row::template Batch<kScanSteps>;

// The caller loads the first batch, so that it can do so before it knows that it will scan.
template <typename Row>
__device__ ThreadMaxima<Row> ScanRow(const Row& row, ScanBatch<Row> batch, ChunkMaxima& chunks) {
  constexpr int kParts = ThreadMaxima<Row>::kParts;
  const uint32_t edge = row.LevelAt(row.EdgeIndex());
  ThreadMaxima<Row> maxima = {};
#pragma unroll 1
  for (int first_step = 0;;) {
    // The chunks of a row that is too long to remember are stored anywhere, and never read.
    const int first_chunk = first_step < kMaxRememberedSteps ? first_step / kChunkSteps : 0;
#pragma unroll
    for (int chunk = 0; chunk < kScanSteps / kChunkSteps; ++chunk) {
      ThreadMaxima<Row> own = {};
#pragma unroll
      for (int i = 0; i < kChunkSteps * Row::kWidth; ++i) {
        const uint32_t level = batch[chunk * kChunkSteps + i / Row::kWidth].levels[i % Row::kWidth];
        own.parts[i % kParts] = max(own.parts[i % kParts], level);
      }
      chunks[first_chunk + chunk] = own.Max();
#pragma unroll
      for (int i = 0; i < kParts; ++i) maxima.parts[i] = max(maxima.parts[i], own.parts[i]);
    }
    first_step += kScanSteps;
    if (first_step >= row.steps()) break;
    batch = row.template LoadBatch<kScanSteps>(first_step);
  }
  maxima.parts[0] = max(maxima.parts[0], edge);
  return maxima;
}

}  // namespace sortilege::select
