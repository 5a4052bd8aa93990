// One row of the input, read by a cluster.
//
// Selection sees each element as a *level*: an unsigned integer that grows with the element, where
// 0 stands for an element that is never selected. A Format says how to get it:
//
//   struct Format {
//     using Bits = uint32_t or uint16_t;           // An element as stored.
//     static constexpr uint32_t kAbsent;           // A word of elements of level 0.
//     static uint32_t Levels(uint32_t elements);   // Converts each element of a word in place.
//   };
//
// The row's whole, aligned 16-byte vectors are its *body*, which the threads read step by step.
//
// A *key* is a level followed by the inverted index. Keys are distinct, and of two equal elements
// the earlier has the larger key, so "the k largest keys" settles every tie.
#pragma once

#include <cstdint>
#include <cuda/ptx>
#include <cuda/std/bit>

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/select/shape.h"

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
constexpr int kTurnVectors = kMaxClusterBlocks * kCacheLineBytes / kVectorBytes;

template <int kCount>
__device__ uint32_t MaxOf(const uint32_t (&levels)[kCount]) {
  uint32_t largest = 0;
#pragma unroll
  for (const uint32_t level : levels) largest = max(largest, level);
  return largest;
}

template <typename RowFormat, int kClusterBlocks>
class Row {
 public:
  using Format = RowFormat;
  static constexpr int kBlocks = kClusterBlocks;
  using Bits = typename Format::Bits;
  static constexpr int kWidth = kVectorBytes / sizeof(Bits);  // Elements in a vector.

  static constexpr int kStepVectors = kBlocks * kThreads;
  static constexpr int kStepElements = kStepVectors * kWidth;

  // Large values crowd at neighbouring indices, so the blocks take turns, in runs of this many
  // vectors. In the largest cluster a run is one cache line.
  static constexpr int kRun = kTurnVectors / kBlocks;

  struct Vector {
    uint32_t levels[kWidth];

    __device__ uint32_t Max() const { return MaxOf(levels); }

    // Indexing with a variable would move the levels out of registers.
    __device__ uint32_t At(int element) const {
      uint32_t level = levels[0];
#pragma unroll
      for (int i = 1; i < kWidth; ++i) level = element == i ? levels[i] : level;
      return level;
    }
  };

  // The loads that a thread has in flight together.
  template <int kSteps>
  struct Batch {
    uint4 words[kSteps];

    __device__ Vector operator[](int step) const { return Unpack(words[step]); }
  };

  __device__ Row(const Bits* elements, int length) : elements_(elements), length_(length) {
    index_bits_ = cuda::std::bit_width(uint32_t(length - 1));
    head_ = min(length, int(-reinterpret_cast<uintptr_t>(elements) % kVectorBytes / sizeof(Bits)));
    vectors_ = uint32_t(length - head_) / kWidth;
    steps_ = uint32_t(vectors_ + kStepVectors - 1) / kStepVectors;
    first_vector_ = (threadIdx.x / kRun * kBlocks + Rank()) * kRun + threadIdx.x % kRun;
  }

  __device__ static int Rank() { return ClusterRank<kBlocks>(); }
  __device__ uintptr_t address() const { return reinterpret_cast<uintptr_t>(elements_); }
  __device__ int length() const { return length_; }
  __device__ int steps() const { return steps_; }

  __device__ Key KeyOf(uint32_t level, int index) const {
    return Key{level} * (IndexMask() + 1) + (IndexMask() - index);
  }
  __device__ Key LeastKeyAt(uint32_t level) const { return Key{level} << index_bits_; }
  __device__ uint32_t LevelOf(Key key) const { return key >> index_bits_; }
  __device__ int IndexOf(Key key) const { return ~uint32_t(key) & IndexMask(); }

  // 0 outside the row.
  __device__ uint32_t LevelAt(int index) const { return Bits(Format::Levels(ElementAt(index))); }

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

  template <int kSteps>
  __device__ Batch<kSteps> LoadBatch(int first_step) const {
    Batch<kSteps> batch;
    const int first = first_vector_ + first_step * kStepVectors;
    const auto load = [address = Body() + first](int i) {
      return cuda::ptx::ld(cuda::ptx::space_global, address + i * kStepVectors);
    };
    // Besides saving work, this branch keeps ptxas from waiting for some of the loads before it
    // has issued the others.
    if ((first_step + kSteps) * kStepVectors <= vectors_) {
#pragma unroll
      for (int i = 0; i < kSteps; ++i) batch.words[i] = load(i);
    } else {
#pragma unroll
      for (int i = 0; i < kSteps; ++i) {
        batch.words[i] = {Format::kAbsent, Format::kAbsent, Format::kAbsent, Format::kAbsent};
        if (i * kStepVectors < vectors_ - first) batch.words[i] = load(i);
      }
    }
    return batch;
  }

  // Calls visit(step, vector) for this thread's vectors of the body, and for a few past its end.
  template <typename Visit>
  __device__ void ForEachVector(Visit visit) const {
    // One batch arrives while the other is visited. They are as long as the registers allow.
    constexpr int kSteps = kPerWord == 1 ? 3 : 2;
    Batch<kSteps> next = LoadBatch<kSteps>(0);
#pragma unroll 1
    for (int first_step = 0; first_step < steps_; first_step += kSteps) {
      const Batch<kSteps> batch = next;
      next = LoadBatch<kSteps>(first_step + kSteps);
#pragma unroll
      for (int i = 0; i < kSteps; ++i) visit(first_step + i, batch[i]);
    }
  }

  __device__ bool IsInBody(int index) const { return index + kWidth <= length_; }

  __device__ Vector BodyVectorAt(int index) const { return Unpack(WordsAt(index)); }

  // The body leaves out less than a vector at each end of the row. This is the index of the one
  // such element that falls to this thread; for most threads it is outside the row.
  __device__ int EdgeIndex() const {
    const int thread = threadIdx.x;
    const int index = head_ - kWidth + thread + (thread < kWidth ? 0 : vectors_ * kWidth);
    return Rank() == 0 ? index : -1;
  }

  // The vectors that start at first + i * stride, both multiples of kWidth, at any alignment.
  template <int kCount>
  __device__ Batch<kCount> LoadByIndex(int first, int stride) const {
    Batch<kCount> batch;
    if (head_ == 0 && IsInBody(first + (kCount - 1) * stride)) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) batch.words[i] = WordsAt(first + i * stride);
      return batch;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      uint32_t words[4] = {};
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        words[j / kPerWord] |= ElementAt(first + i * stride + j) << (j % kPerWord * kLevelBits);
      }
      batch.words[i] = {words[0], words[1], words[2], words[3]};
    }
    return batch;
  }

 private:
  static constexpr int kLevelBits = 8 * sizeof(Bits);
  static constexpr int kPerWord = kWidth / 4;

  __device__ uint32_t IndexMask() const { return (1u << index_bits_) - 1; }
  __device__ const uint4* Body() const { return reinterpret_cast<const uint4*>(elements_ + head_); }

  __device__ uint4 WordsAt(int index) const {
    return *reinterpret_cast<const uint4*>(elements_ + index);
  }

  __device__ uint32_t ElementAt(int index) const {
    return uint32_t(index) < length_ ? elements_[index] : Bits(Format::kAbsent);
  }

  __device__ static Vector Unpack(uint4 loaded) {
    const uint32_t words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    Vector vector;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      vector.levels[i] = Bits(Format::Levels(words[i / kPerWord]) >> (i % kPerWord * kLevelBits));
    }
    return vector;
  }

  const Bits* elements_;
  int length_;
  int index_bits_;
  int head_;  // Elements before the body.
  int vectors_;
  int steps_;
  int first_vector_;
};

}  // namespace sortilege::select
