// Reductions over a block or a cluster. Every thread has to call them, and gets the result.
//
// `over_warp` does the reduction over a warp, and a value of all zeros has to make no difference to
// it. Values take up to 16 bytes.
#pragma once

#include <cstdint>
#include <cstring>

#include "cuda/common/messages.cuh"
#include "cuda/common/warp.cuh"

namespace sortilege {

struct Sum {
  template <typename Integer>
  __device__ Integer operator()(Integer value) const {
    return WarpSum(value);
  }
};

struct Maximum {
  template <typename Integer>
  __device__ Integer operator()(Integer value) const {
    return WarpMax(value);
  }
};

// A word from each thread of a block. Several of these can share the barrier that has to come
// between Offer and the other methods. Another has to come before the next Offer.
template <int kWarps, typename OverWarp = Sum>
class WarpResults {
 public:
  __device__ void Offer(uint32_t word) {
    word = OverWarp()(word);
    if (Lane() == 0) words_[Warp()] = word;
  }

  __device__ uint32_t OverBlock() const { return OverWarpsBefore(kWarps); }

  // The sum over the threads before this one, which offered `word`.
  __device__ uint32_t Before(uint32_t word) const {
    return OverWarpsBefore(Warp()) + SumBefore(word);
  }

 private:
  __device__ uint32_t OverWarpsBefore(int warp) const {
    return OverWarp()(Lane() < warp ? words_[Lane()] : 0);
  }

  uint32_t words_[kWarps];
};

template <int kWarps>
class Reducer {
 public:
  template <typename Value, typename OverWarp>
  __device__ Value OverBlock(Value value, OverWarp over_warp) {
    Share(over_warp(value));
    value = Shared<Value>();
    __syncthreads();
    return over_warp(value);
  }

  // Takes one round of the exchange, and calls `meanwhile` while the messages travel. A
  // __syncthreads has to come before the next reduction.
  template <int kBlocks, typename Value, typename OverWarp, typename Meanwhile>
  __device__ Value OverCluster(Exchange<kBlocks>& exchange, Value value, OverWarp over_warp,
                               Meanwhile meanwhile) {
    Share(over_warp(value));
    if (IsFirstWarp()) exchange.Announce(Convert<uint4>(over_warp(Shared<Value>())));
    meanwhile();
    value = Convert<Value>(exchange.Listen());
    return over_warp(Lane() < kBlocks ? value : Value{});
  }

 private:
  template <typename To, typename From>
  __device__ static To Convert(const From& from) {
    static_assert(sizeof(To) <= sizeof(uint4) && sizeof(From) <= sizeof(uint4));
    To to = {};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
  }

  template <typename Value>
  __device__ void Share(Value value) {
    if (Lane() == 0) warps_[Warp()] = Convert<uint4>(value);
    __syncthreads();
  }

  template <typename Value>
  __device__ Value Shared() const {
    return Lane() < kWarps ? Convert<Value>(warps_[Lane()]) : Value{};
  }

  uint4 warps_[kWarps];
};

}  // namespace sortilege
