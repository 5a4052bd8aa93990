// A block's keys, held in its threads' registers in no particular order.
//
// A *row* is 32 neighbouring keys, one to a lane, and the warps take *batches* of rows in turns.
// They start from the end, so only a warp's first batch can be ragged, and a uniform branch leaves
// out the batches that it lacks.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/common/warp.cuh"
#include "cuda/sort/key_order.cuh"
#include "cuda/sort/key_range.cuh"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

// A 16-bit number for each of a thread's keys. They have to be set in order.
template <int kCount>
class KeyNotes {
 public:
  // Tells the compiler that the registers were free until now. Plain zeros would not do, since it
  // would write them again before each batch.
  __device__ __forceinline__ void Clear() {
#pragma unroll
    for (uint32_t& pair : pairs_) pair = Afresh(0u);
  }

  __device__ void Set(int i, uint32_t note) {
    pairs_[i / 2] = i % 2 == 0 ? note : pairs_[i / 2] + (note << 16);
  }
  __device__ uint32_t operator[](int i) const {
    return uint16_t(Afresh(pairs_[i / 2]) >> i % 2 * 16);
  }

 private:
  uint32_t pairs_[kCount / 2];
};

// A place by its number, and by row and lane. The compiler folds neither into the other.
struct Place {
  int64_t number;
  int row;
  int lane;
};

// Reads places that lie side by side, and asks the caches not to keep them.
template <typename Element>
__device__ auto InOrder(const Element* elements) {
  return [=](Place place) { return __ldcs(elements + place.number); };
}

struct DoNothing {
  template <typename... Arguments>
  __device__ void operator()(Arguments...) const {}
};

// Where a method passes `i`, that numbers the thread's keys, and is known at compile time.
template <typename Shape>
class HeldKeys {
 public:
  static constexpr int kBatchRows = kBatchKeys / kWarpLanes;

  // For up to Shape::kSlots keys, which have yet to be loaded.
  __device__ explicit HeldKeys(int count) : count_(count) {
    const int batches = uint32_t(count + kBatchKeys - 1) / kBatchKeys;
    first_row_ = (batches - 1 - UniformWarp()) * kBatchRows;
  }

  __device__ int count() const { return count_; }

  // Takes read(place) for each place.
  template <typename Read>
  __device__ __forceinline__ void Load(Read read) {
#pragma unroll
    for (int first = 0; first < Shape::kOwnKeys; first += kBatchRows) LoadBatch(first, read);
  }

  template <typename Read>
  __device__ __forceinline__ void LoadBatch(int first, Read read) {
#pragma unroll
    for (int i = first; i < first + kBatchRows; ++i) keys_[i] = 0;
    const int lane = threadIdx.x % kWarpLanes;
    const int64_t first_place = first_row_ * kWarpLanes + lane;
    ForEachInBatch(first, [&](int i) {
      // A place past the end repeats the last key, which changes no range.
      const uint32_t ragged = min(int(first_place) + i * kWarpLanes, count_ - 1);
      keys_[i] = read(
          first == 0 ? Place{ragged, int(ragged / kWarpLanes), int(ragged % kWarpLanes)}
                     : Place{first_place + RowsOn(i) * kWarpLanes, first_row_ + RowsOn(i), lane});
    });
  }

  // Takes read(number) for each four keys. The count has to be a whole number of batches.
  template <typename Read>
  __device__ __forceinline__ void LoadVectors(Read read) {
    static_assert(kBatchRows == kVectorKeys);
#pragma unroll
    for (int i = 0; i < Shape::kOwnKeys; i += kBatchRows) {
      uint4 vector = {};
      if (HasBatch(i)) vector = read((first_row_ + RowsOn(i)) / kBatchRows * kWarpLanes + Lane());
      memcpy(&keys_[i], &vector, sizeof(vector));
    }
  }

  // Turns what was loaded into keys. It comes apart from loading, so as not to wait for each batch.
  template <typename Bits = uint32_t>
  __device__ __forceinline__ void Convert(const KeyOrder& order) {
    ForEach([&](int i) { keys_[i] = order.KeyOf<Bits>(keys_[i]); });
  }

  __device__ __forceinline__ KeyRange OwnRange() const {
    KeyRange range;
    ForEach([&](int i) {
      if (i % 2 == 0) return;
      range = {__vimin3_u32(range.low, keys_[i - 1], keys_[i]),
               __vimax3_u32(range.high, keys_[i - 1], keys_[i])};
    });
    return range;
  }

  // Calls use(i, key) for each key.
  template <typename Use>
  __device__ __forceinline__ void Visit(Use use) const {
    ForEach([&](int i) {
      if (IsPresent(i)) use(i, keys_[i]);
    });
  }

  // For each key, calls use(find(i, key), i, key). A whole batch goes through each step at once, so
  // that its accesses to shared memory overlap. Then calls done(i) with its first i, even if empty.
  template <typename Find, typename Use, typename Done = DoNothing>
  __device__ __forceinline__ void InTwoSteps(Find find, Use use, Done done = {}) const {
#pragma unroll
    for (int first = 0; first < Shape::kOwnKeys; first += kBatchRows) {
      if (HasBatch(first)) {
        uint32_t found[kBatchRows];
        ForEachInBatch(first,
                       [&](int i) { found[i - first] = IsPresent(i) ? find(i, keys_[i]) : 0; });
        ForEachInBatch(first, [&](int i) {
          if (IsPresent(i)) use(found[i - first], i, keys_[i]);
        });
      } else if (std::is_same_v<Done, DoNothing>) {
        break;
      }
      done(first);
    }
  }

 private:
  // From the first row.
  __device__ static int RowsOn(int i) {
    return i % kBatchRows - i / kBatchRows * kWarps * kBatchRows;
  }

  __device__ bool HasBatch(int first) const { return first_row_ >= first * kWarps; }
  __device__ bool IsPresent(int i) const {
    return i >= kBatchRows ||
           (first_row_ + i) * kWarpLanes + int(threadIdx.x % kWarpLanes) < count_;
  }

  template <typename Use>
  __device__ __forceinline__ void ForEachInBatch(int first, Use use) const {
    if (!HasBatch(first)) return;
#pragma unroll
    for (int i = first; i < first + kBatchRows; ++i) use(i);
  }

  template <typename Use>
  __device__ __forceinline__ void ForEach(Use use) const {
#pragma unroll
    for (int first = 0; first < Shape::kOwnKeys; first += kBatchRows) {
      if (!HasBatch(first)) break;
      ForEachInBatch(first, use);
    }
  }

  uint32_t keys_[Shape::kOwnKeys];
  int count_;
  int first_row_;
};

}  // namespace sortilege::sort
