// One row of the input, read by a cluster. vector.cuh explains formats and levels.
//
// The row's whole, aligned 16-byte vectors are its *body*, which the threads read step by step.
//
// A *key* is a level followed by the inverted index. Keys are distinct, and of two equal elements
// the earlier has the larger key, so "the k largest keys" settles every tie.
#pragma once

#include <cstdint>
#include <cuda/std/bit>

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/select/shape.h"
#include "cuda/select/vector.cuh"

namespace sortilege::select {

using Key = uint64_t;

// The block of a cluster in which results come together.
constexpr int kLeader = 0;

struct LevelRange {
  uint32_t bound;  // The least level that matters.
  uint32_t top;    // The largest.
};

// A turn is one run of vectors for each block of the cluster; see Row::kRun.
constexpr int kCacheLineBytes = 128;
constexpr int kMaxTurnVectors = kMaxClusterBlocks * kCacheLineBytes / kVectorBytes;

template <typename RowFormat, int kClusterBlocks>
class Row {
 public:
  using Format = RowFormat;
  static constexpr int kBlocks = kClusterBlocks;
  using Bits = typename Format::Bits;
  using Vector = select::Vector<Format>;
  template <int kCount>
  using Batch = select::Batch<Format, kCount>;
  static constexpr int kWidth = Vector::kWidth;

  static constexpr int kStepVectors = kBlocks * kThreads;
  static constexpr int kStepElements = kStepVectors * kWidth;

  // Large values crowd at neighbouring indices, so the blocks take turns, in runs of this many
  // vectors. In the largest cluster a run is one cache line.
  static constexpr int kRun = cuda::std::bit_floor(uint32_t{kMaxTurnVectors / kBlocks});

  __device__ Row(const Bits* elements, int length) : elements_(elements), length_(length) {
    index_bits_ = cuda::std::bit_width(uint32_t(length - 1));
    head_ = min(length, ElementsBeforeAlignment(elements));
    vectors_ = uint32_t(length - head_) / kWidth;
    steps_ = uint32_t(vectors_ + kStepVectors - 1) / kStepVectors;
    first_vector_ = (threadIdx.x / kRun * kBlocks + Rank()) * kRun + threadIdx.x % kRun;
  }

  __device__ static int Rank() { return ClusterRank<kBlocks>(); }
  __device__ uintptr_t address() const { return reinterpret_cast<uintptr_t>(elements_); }
  __device__ const Bits* elements() const { return elements_; }
  __device__ int length() const { return length_; }
  __device__ int index_bits() const { return index_bits_; }
  __device__ int steps() const { return steps_; }

  __device__ Key KeyOf(uint32_t level, int index) const {
    return Key{level} * (IndexMask() + 1) + (IndexMask() - index);
  }
  __device__ Key LeastKeyAt(uint32_t level) const { return Key{level} << index_bits_; }
  __device__ uint32_t LevelOf(Key key) const { return key >> index_bits_; }
  __device__ int IndexOf(Key key) const { return ~uint32_t(key) & IndexMask(); }
  __device__ KeyThreshold<Format> ThresholdAt(Key key) const {
    return {LevelOf(key), IndexOf(key)};
  }

  // Absent outside the row.
  __device__ uint32_t BitsAt(int index) const {
    return uint32_t(index) < length_ ? elements_[index] : Bits(Format::kAbsent);
  }
  __device__ uint32_t LevelAt(int index) const { return Format::Level(BitsAt(index)); }

  // Starts this block's share of the first steps on its way to L2.
  __device__ void Prefetch(int steps) const {
    const int share = min(steps, steps_) * kThreads;
    const int first = Rank() * share;
    const int count = min(share, vectors_ - first);
    if (threadIdx.x == 0 && count > 0) PrefetchIntoL2(Body() + first, count * kVectorBytes);
  }

  // Where this thread's vector starts.
  __device__ int IndexAtStep(int step) const {
    return head_ + (first_vector_ + step * kStepVectors) * kWidth;
  }

  // Fills the places from kBegin to kEnd of the batch that starts at `first_step`.
  template <int kBegin, int kEnd, int kSteps>
  __device__ void LoadPart(Batch<kSteps>& batch, int first_step) const {
    const int first = first_vector_ + first_step * kStepVectors;
    const uint4* address = Afresh(Body() + first);
    // Besides saving work, this branch keeps ptxas from waiting for some of the loads before it
    // has issued the others.
    if ((first_step + kEnd) * kStepVectors <= vectors_) {
#pragma unroll
      for (int i = kBegin; i < kEnd; ++i) batch[i] = Vector::Load(address + i * kStepVectors);
    } else {
#pragma unroll
      for (int i = kBegin; i < kEnd; ++i) {
        batch[i] = Vector::LoadIf(i * kStepVectors < vectors_ - first, address + i * kStepVectors);
      }
    }
  }

  // Fills the first places of the first batch, or makes them absent. It has no branch, across which
  // ptxas would move the use of an earlier load ahead of these.
  template <int kEnd, int kSteps>
  __device__ void LoadStartIf(bool is_wanted, Batch<kSteps>& batch) const {
    const int left = is_wanted ? vectors_ - first_vector_ : 0;
    const uint4* address = Afresh(Body() + first_vector_);
#pragma unroll
    for (int i = 0; i < kEnd; ++i) {
      batch[i] = Vector::LoadIf(i * kStepVectors < left, address + i * kStepVectors);
    }
  }

  template <int kSteps>
  __device__ Batch<kSteps> LoadBatch(int first_step) const {
    Batch<kSteps> batch;
    LoadPart<0, kSteps>(batch, first_step);
    return batch;
  }

  // Calls visit(step, vector) for this thread's vectors of the body, and for a few past its end.
  template <typename Visit>
  __device__ void ForEachVector(Visit visit) const {
    // One batch arrives while the other is visited. They are as long as the registers allow.
    constexpr int kSteps = Format::kPerWord == 1 ? 3 : 2;
    Batch<kSteps> next = LoadBatch<kSteps>(0);
#pragma unroll 1
    for (int first_step = 0; first_step < steps_; first_step += kSteps) {
      const Batch<kSteps> batch = next;
      next = LoadBatch<kSteps>(first_step + kSteps);
#pragma unroll
      for (int i = 0; i < kSteps; ++i) visit(first_step + i, batch[i]);
    }
  }

  // Absent past the body's end.
  __device__ Vector BodyVectorAt(int index) const {
    return Vector::LoadIf(index + kWidth <= length_, elements_ + index);
  }

  // The body leaves out less than a vector at each end of the row. This is the index of the one
  // such element that falls to this thread; for most threads it is outside the row.
  __device__ int EdgeIndex() const {
    const int thread = threadIdx.x;
    const int index = head_ - kWidth + thread + (thread < kWidth ? 0 : vectors_ * kWidth);
    return Rank() == 0 ? index : -1;
  }

 private:
  __device__ uint32_t IndexMask() const { return (1u << index_bits_) - 1; }
  __device__ const uint4* Body() const { return reinterpret_cast<const uint4*>(elements_ + head_); }

  const Bits* elements_;
  int length_;
  int index_bits_;
  int head_;  // Elements before the body.
  int vectors_;
  int steps_;
  int first_vector_;
};

}  // namespace sortilege::select
