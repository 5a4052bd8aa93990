// One row of the input, read by a cluster. vector.cuh explains formats and levels.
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
constexpr int kTurnVectors = kMaxClusterBlocks * kCacheLineBytes / kVectorBytes;

template <typename RowFormat, int kClusterBlocks>
class Row {
 public:
  using Format = RowFormat;
  static constexpr int kBlocks = kClusterBlocks;
  using Bits = typename Format::Bits;
  using Vector = select::Vector<Format>;
  static constexpr int kWidth = Vector::kWidth;

  static constexpr int kStepVectors = kBlocks * kThreads;
  static constexpr int kStepElements = kStepVectors * kWidth;

  // Large values crowd at neighbouring indices, so the blocks take turns, in runs of this many
  // vectors. In the largest cluster a run is one cache line.
  static constexpr int kRun = kTurnVectors / kBlocks;

  // The loads that a thread has in flight together.
  template <int kCount>
  struct Batch {
    Vector vectors[kCount];

    __device__ Vector& operator[](int i) { return vectors[i]; }
    __device__ const Vector& operator[](int i) const { return vectors[i]; }
  };

  __device__ Row(const Bits* elements, int length) : elements_(elements), length_(length) {
    index_bits_ = cuda::std::bit_width(uint32_t(length - 1));
    head_ = min(length, ElementsBeforeAlignment(elements));
    vectors_ = uint32_t(length - head_) / kWidth;
    steps_ = uint32_t(vectors_ + kStepVectors - 1) / kStepVectors;
    first_vector_ = (threadIdx.x / kRun * kBlocks + Rank()) * kRun + threadIdx.x % kRun;
  }

  __device__ static int ElementsBeforeAlignment(const Bits* elements) {
    return -reinterpret_cast<uintptr_t>(elements) % kVectorBytes / sizeof(Bits);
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
      for (int i = kBegin; i < kEnd; ++i) batch[i] = Load(address + i * kStepVectors);
    } else {
#pragma unroll
      for (int i = kBegin; i < kEnd; ++i) {
        batch[i] = LoadIf(i * kStepVectors < vectors_ - first, address + i * kStepVectors);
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
    for (int i = 0; i < kEnd; ++i)
      batch[i] = LoadIf(i * kStepVectors < left, address + i * kStepVectors);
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
    return LoadIf(index + kWidth <= length_, elements_ + index);
  }

  // The body leaves out less than a vector at each end of the row. This is the index of the one
  // such element that falls to this thread; for most threads it is outside the row.
  __device__ int EdgeIndex() const {
    const int thread = threadIdx.x;
    const int index = head_ - kWidth + thread + (thread < kWidth ? 0 : vectors_ * kWidth);
    return Rank() == 0 ? index : -1;
  }

  // One lane's share of kCount steps of a warp's vectors from `start` on, at any alignment.
  // Elements outside the row are absent.
  template <int kCount>
  __device__ Batch<kCount> LoadByIndex(int start, int lane) const {
    constexpr int kStride = kWarpLanes * kWidth;
    const int first = Afresh(start + lane * kWidth);
    const Bits* address = Afresh(elements_ + first);
    const bool is_aligned = ElementsBeforeAlignment(elements_ + start) == 0;
    const int end = start + kCount * kStride;
    Batch<kCount> batch;
    if (__builtin_expect(is_aligned && start >= 0 && end <= length_, true)) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) batch[i] = Load(address + i * kStride);
    } else if (is_aligned && (start | length_) % kWidth == 0) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        batch[i] = LoadIf(first + i * kStride < length_, address + i * kStride);
      }
    } else if (start > 0 && end + 1 < length_) {
      batch = LoadByWord<kCount, true>(start, lane);
    } else {
      batch = LoadByWord<kCount, false>(start, lane);
    }
    return batch;
  }

 private:
  __device__ uint32_t IndexMask() const { return (1u << index_bits_) - 1; }
  __device__ const uint4* Body() const { return reinterpret_cast<const uint4*>(elements_ + head_); }

  __device__ static Vector Load(const void* address) {
    const uint4 words = cuda::ptx::ld(cuda::ptx::space_global, static_cast<const uint4*>(address));
    return {words.x, words.y, words.z, words.w};
  }

  // Or else absent. Given an `if`, the compiler works out each address anew inside it.
  __device__ static Vector LoadIf(bool condition, const void* address) {
    Vector vector = Vector::Absent();
    uint32_t (&words)[kVectorWords] = vector.words;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(address), "r"(uint32_t{condition}));
    return vector;
  }

  __device__ static uint32_t LoadWordIf(bool condition, const uint32_t* address) {
    uint32_t word = Format::kAbsent;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(address), "r"(uint32_t{condition}));
    return word;
  }

  // 16-bit elements that start in the middle of a word take one more word, and a shift.
  template <int kCount, bool kIsInside>
  __device__ Batch<kCount> LoadByWord(int start, int lane) const {
    const int spare =
        reinterpret_cast<uintptr_t>(elements_ + start) % sizeof(uint32_t) / sizeof(Bits);
    const int first = Afresh(start - spare + lane * kWidth);
    const int left = Afresh(length_ - 1 - first);  // After the first.
    const auto* address = reinterpret_cast<const uint32_t*>(Afresh(elements_ + first));
    uint32_t words[kCount][kVectorWords + 1] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int j = 0; j < kVectorWords + Format::kPerWord - 1; ++j) {
        const int word = i * kWarpLanes * kVectorWords + j;
        const int offset = word * Format::kPerWord;
        const bool is_whole = left >= offset + Format::kPerWord - 1 && (i > 0 || first >= -offset);
        words[i][j] = kIsInside ? address[word] : LoadWordIf(is_whole, address + word);
      }
    }
    if constexpr (!kIsInside && Format::kPerWord == 2) {
      // A word may hang over an end of the row by one element.
      const uint32_t before = __byte_perm(Format::kAbsent, elements_[0], 0x5410);
      const uint32_t after = __byte_perm(elements_[length_ - 1], Format::kAbsent, 0x5410);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
#pragma unroll
        for (int j = 0; j <= kVectorWords; ++j) {
          if (i == 0 && first == -1 - 2 * j) words[i][j] = before;
          if (left == i * kWarpLanes * kWidth + 2 * j) words[i][j] = after;
        }
      }
    }
    Batch<kCount> batch;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int j = 0; j < kVectorWords; ++j) {
        batch[i].words[j] = __funnelshift_r(words[i][j], words[i][j + 1], spare * Format::kBits);
      }
    }
    return batch;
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
