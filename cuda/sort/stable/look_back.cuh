// Tells a tile where its keys of one digit go, from what the tiles before it have published.
//
// A tile publishes how many such keys it has at once, and where they end as soon as it knows. So a
// later one adds up counts, going back, until it meets an end. The first of a row knows its end.
#pragma once

#include <cstdint>
#include <cuda/atomic>

#include "cuda/sort/stable/job.cuh"

namespace sortilege::sort::stable {

// For one thread.
class LookBack {
 public:
  // `state` is that of this tile and digit. A row has a state for each digit, tile after tile.
  __device__ explicit LookBack(uint32_t* state) : state_(state) {}

  __device__ void PublishCount(uint32_t count) const { Publish(count + 1); }
  __device__ void PublishEnd(uint32_t end) const { Publish(end | kIsEnd); }

  __device__ static uint32_t EndIn(uint32_t state) { return state - kIsEnd; }

  // For a tile that has some before it.
  __device__ __forceinline__ uint32_t FindStart(const Job& job, int earlier_tiles) const {
    // Several tiles start in the time that one load takes.
    constexpr int kBatch = 8;
    uint32_t start = 0;
    for (int back = 1;;) {
      uint32_t states[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        states[i] = At(min(back + i, earlier_tiles)).load(cuda::memory_order_relaxed);
      }
#pragma unroll
      for (const uint32_t state : states) {
        if (state == kNothingYet) break;
        if (state >= kIsEnd) return start + EndIn(state);
        start += state - 1;
        ++back;
      }
      Report(job, Detour::kLongLookBack);
    }
  }

 private:
  static constexpr uint32_t kNothingYet = 0;
  static constexpr uint32_t kIsEnd = 1u << 31;

  __device__ cuda::atomic_ref<uint32_t, cuda::thread_scope_device> At(int back) const {
    return cuda::atomic_ref<uint32_t, cuda::thread_scope_device>(state_[-back * kRadix]);
  }
  __device__ void Publish(uint32_t state) const { At(0).store(state, cuda::memory_order_relaxed); }

  uint32_t* state_;
};

}  // namespace sortilege::sort::stable
