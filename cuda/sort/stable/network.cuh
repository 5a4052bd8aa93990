// Sorts the entries of a *team* of threads with a bitonic network, in the same time on any data.
//
// Each thread sorts its own, and sorted runs of threads are then merged in pairs. Every step puts
// the lesser entry first, so a thread that would only have padding need not exist.
//
// Where only the first few are kept, runs stop growing: each merge drops its upper half.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/common/warp.cuh"
#include "cuda/sort/own_keys.cuh"

namespace sortilege::sort::stable {

// The block's first `threads` threads take part, and are whole warps. They make up one team, or
// else several of a power of two.
template <typename Entry, int kOwn>
class Network {
 public:
  static constexpr int kAll = 0;
  using Own = OwnKeys<kOwn, Entry>;

  // One for each thread, in shared memory. The padding spreads them over the banks.
  struct Shelf {
    Entry entries[kOwn + 1];
  };

  __device__ Network(Shelf* shelves, int team, int threads)
      : shelves_(shelves), team_(team), threads_(threads) {}

  // Leaves the first `kept` entries on the shelves, in order.
  __device__ __forceinline__ void Sort(Own own, int kept = kAll) const {
    own.Sort();
    int run = 1;  // Its length, in threads.
#pragma unroll 1
    for (int side = 1; side < team_; side *= 2) {
      // Both halves of a merge need putting in order, unless the upper one is dropped.
      const int next_run = kept == kAll || run * kOwn < kept ? 2 * run : run;
      const auto is_within = [&](int length, int span) {
        return kept == kAll || LanesWhere((threadIdx.x & (span - 1)) < length) != 0;
      };
      const bool goes_on = is_within(next_run, 2 * side);
      float sign = 1;
      Trade<true>(own, side + run - 1, side, is_within(run, side), goes_on, sign);
#pragma unroll 1
      for (int gap = run / 2; gap > 0; gap /= 2) {
        Trade<false>(own, gap, gap, goes_on, goes_on, sign);
      }
      if (goes_on) {
        Orient(own, sign, 1);
        own.SortValley();
      }
      run = next_run;
    }
    Shelve(own);
    Synchronize();
  }

  // Afterwards, for the team that starts at that thread.
  __device__ Entry At(int first_thread, uint32_t rank) const {
    return shelves_[first_thread + rank / kOwn].entries[rank % kOwn];
  }

 private:
  __device__ void Synchronize() const {
    asm volatile("bar.sync 1, %0;" ::"r"(threads_) : "memory");
  }

  __device__ __forceinline__ void Shelve(const Own& own) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) shelves_[threadIdx.x].entries[i] = own.keys[i];
  }

  // With the thread whose number differs in the bits of `partner`, of which `side` is the highest.
  // A warp that has been dropped neither gives nor takes.
  template <bool kIsMirrored>
  __device__ __forceinline__ void Trade(Own& own, int partner, int side, bool gives, bool takes,
                                        float& sign) const {
    const bool keeps_less = (threadIdx.x & side) == 0;
    if (gives) Orient(own, sign, keeps_less ? 1 : -1);
    if (side < kWarpLanes) {
      const auto read = [&](int i) { return __shfl_xor_sync(kAllLanes, own.keys[i], partner); };
      if (takes) Keep<kIsMirrored>(own, keeps_less, read);
      return;
    }
    if (gives) Shelve(own);
    Synchronize();
    if (const int thread = threadIdx.x ^ partner; takes && thread < threads_) {
      Keep<kIsMirrored>(own, keeps_less, [&](int i) { return shelves_[thread].entries[i]; });
    }
    Synchronize();
  }

  template <bool kIsMirrored, typename Read>
  __device__ __forceinline__ static void Keep(Own& own, bool keeps_less, Read read) {
#pragma unroll
    for (int i = 0; i < kOwn / 2; ++i) {
      const int mirror = kOwn - 1 - i;
      const Entry first = read(kIsMirrored ? mirror : i);
      const Entry second = read(kIsMirrored ? i : mirror);
      own.keys[i] = Choose(own.keys[i], first, keeps_less);
      own.keys[mirror] = Choose(own.keys[mirror], second, keeps_less);
    }
  }

  // A thread that keeps the greater floats negates its own. Both then take a minimum, where a
  // choice would be two instructions on the pipe that limits the network.
  __device__ __forceinline__ static void Orient(Own& own, float& sign, float wanted) {
    if constexpr (std::is_same_v<Entry, float>) {
#pragma unroll
      for (float& entry : own.keys) entry *= sign * wanted;
      sign = wanted;
    }
  }

  __device__ static float Choose(float own, float other, bool) { return min(own, -other); }
  template <typename Wide>
  __device__ static Wide Choose(Wide own, Wide other, bool keeps_less) {
    return (other < own) == keeps_less ? other : own;
  }

  Shelf* shelves_;
  int team_;
  int threads_;
};

}  // namespace sortilege::sort::stable
