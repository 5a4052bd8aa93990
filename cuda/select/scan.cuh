// The one full read of a row on the way to a small k. It keeps only maxima.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/common/integers.h"
#include "cuda/select/row.cuh"

namespace sortilege::select {

// The largest levels that a thread saw. It deals its elements out to several parts where that is
// free, or where the cluster would have fewer than twice kMaxGatheredK.
template <typename Row>
struct ThreadMaxima {
  static constexpr int kMostWords = 4;  // More would not fit the registers.
  static constexpr int kParts =
      std::clamp(DivideUp(2 * kMaxGatheredK, Row::kBlocks* kThreads), Row::Format::kPerWord,
                 kMostWords* Row::Format::kPerWord);
  uint32_t parts[kParts];

  __device__ uint32_t Max() const {
    uint32_t level = 0;
    for (const uint32_t part : parts) level = max(level, part);
    return level;
  }
};

// For each thread and each chunk of its steps, a word that has the highest element. They tell which
// vectors to read again.
struct ChunkMaxima {
  uint32_t words[kMaxChunks][kThreads];

  __device__ uint32_t& operator[](int chunk) { return words[chunk][threadIdx.x]; }

  // A bit for each of this thread's chunks.
  template <typename Row>
  __device__ uint32_t Reaching(const Row& row, LevelThreshold<typename Row::Format> threshold) {
    constexpr int kBatchChunks = kScanSteps / kChunkSteps;
    uint32_t reaching = 0;
#pragma unroll
    for (int first = 0; first < kMaxChunks; first += kBatchChunks) {
      if (first * kChunkSteps >= row.steps()) break;
#pragma unroll
      for (int chunk = first; chunk < first + kBatchChunks; ++chunk) {
        if (threshold.Reaching((*this)[chunk]) != 0) reaching |= 1u << chunk;
      }
    }
    return reaching;
  }
};
static_assert(kScanSteps % kChunkSteps == 0 && kMaxRememberedSteps % kScanSteps == 0,
              "Batches have to hold whole chunks, and be remembered whole");

// How a gather tells which chunks to read again, and reads them.
template <typename Row>
struct ScannedChunks {
  const Row& row;
  ChunkMaxima& maxima;

  __device__ int Stride() const { return Row::kStepElements; }  // Between a chunk's vectors.
  __device__ typename Row::Vector VectorAt(int index) const { return row.BodyVectorAt(index); }
  __device__ int EdgeIndex() const { return row.EdgeIndex(); }  // Of an element in no chunk.
  __device__ bool AreRemembered() const { return row.steps() <= kMaxRememberedSteps; }

  // For a warp. Calls visit(first_index) for each of a thread's chunks that reaches the level.
  template <typename Visit>
  __device__ void ForEachReaching(uint32_t level, Visit visit) const {
    ForEachBit(maxima.Reaching(row, LevelThreshold<typename Row::Format>(level)),
               [&](int chunk) { visit(row.IndexAtStep(chunk * kChunkSteps)); });
  }
};

template <typename Row>
using ScanBatch = typename Row::template Batch<kScanSteps>;

// The caller loads the first batch, so that it can do so before it knows that it will scan.
template <typename Row>
__device__ ThreadMaxima<Row> ScanRow(const Row& row, ScanBatch<Row> batch, ChunkMaxima& chunks) {
  using Format = typename Row::Format;
  constexpr int kWords = ThreadMaxima<Row>::kParts / Format::kPerWord;
  const uint32_t edge = row.BitsAt(row.EdgeIndex());
  uint32_t highest[kWords];
  for (uint32_t& word : highest) word = Format::kAbsent;
#pragma unroll 1
  for (int first_step = 0;;) {
    // The chunks of a row that is too long to remember are stored anywhere, and never read.
    const int first_chunk = first_step < kMaxRememberedSteps ? first_step / kChunkSteps : 0;
#pragma unroll
    for (int chunk = 0; chunk < kScanSteps / kChunkSteps; ++chunk) {
      uint32_t own[kWords];
      for (uint32_t& word : own) word = Format::kAbsent;
#pragma unroll
      for (int i = 0; i < kChunkSteps * kVectorWords; ++i) {
        const uint32_t word = batch[chunk * kChunkSteps + i / kVectorWords].words[i % kVectorWords];
        own[i % kWords] = Format::Higher(own[i % kWords], word);
      }
      uint32_t of_chunk = own[0];
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        highest[i] = Format::Higher(highest[i], own[i]);
        if (i > 0) of_chunk = Format::Higher(of_chunk, own[i]);
      }
      chunks[first_chunk + chunk] = of_chunk;
    }
    first_step += kScanSteps;
    if (first_step >= row.steps()) break;
    batch = row.template LoadBatch<kScanSteps>(first_step);
  }

  ThreadMaxima<Row> maxima;
#pragma unroll
  for (int i = 0; i < ThreadMaxima<Row>::kParts; ++i) {
    const uint32_t word = highest[i / Format::kPerWord];
    maxima.parts[i] = Format::Level(Format::BitsAt(word, i % Format::kPerWord));
  }
  maxima.parts[0] = max(maxima.parts[0], Format::Level(edge));
  return maxima;
}

// After the scan of a row that is remembered: a key whose maximum over the cluster is the row's
// largest. Only the threads that saw their warp's highest level look for its index.
template <typename Row>
__device__ Key LargestKeyOfWarp(const Row& row, const ThreadMaxima<Row>& maxima,
                                ChunkMaxima& chunks) {
  const uint32_t top = WarpMax(maxima.Max());
  if (maxima.Max() != top) return 0;
  const LevelThreshold<typename Row::Format> threshold(top);
  const Key edge = row.LevelAt(row.EdgeIndex()) == top ? row.KeyOf(top, row.EdgeIndex()) : 0;
  const int step = max(0, __ffs(chunks.Reaching(row, threshold)) - 1) * kChunkSteps;
  typename Row::template Batch<kChunkSteps> vectors;
#pragma unroll
  for (int i = 0; i < kChunkSteps; ++i) vectors[i] = row.BodyVectorAt(row.IndexAtStep(step + i));

  // A NaN reaches no threshold. It has no index then, but its level still has to be heard.
  Key key = row.LeastKeyAt(top);
#pragma unroll
  for (int i = kChunkSteps - 1; i >= 0; --i) {
    const uint32_t reaching = threshold.Reaching(vectors[i]).ToBits();
    if (reaching != 0) key = row.KeyOf(top, row.IndexAtStep(step + i) + __ffs(reaching) - 1);
  }
  return top == 0 ? 0 : max(key, edge);
}

}  // namespace sortilege::select
