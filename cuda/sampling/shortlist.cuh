// The indices of a block's tokens near a cut, so that radix passes read only those tokens.
//
// The same read adds up the masses of all the tokens above them, with no branch and no atomic.
#pragma once

#include <cstdint>

#include "cuda/sampling/job.cuh"
#include "cuda/sampling/sieve.cuh"
#include "cuda/select/radix.cuh"

namespace sortilege::sampling {

template <typename Row>
class Shortlist {
 public:
  static constexpr uint32_t kCapacity = 11 * select::kThreads / 2;  // What shared memory has left.

  struct Storage {
    int indices[kCapacity];
    uint32_t count;  // It goes past the capacity if they do not fit.
  };

  __device__ Shortlist(Job<Row>& job, Storage& storage) : job_(job), storage_(storage) {}

  // For the whole cluster. Lists the tokens from the level of `low` up to before the level `end`,
  // and returns the mass of those from there up.
  __device__ __forceinline__ Mass Make(SurveyNotes& notes, Key low, uint32_t end,
                                       const typename Job<Row>::Weigher& weigher) {
    if (threadIdx.x == 0) storage_.count = 0;
    __syncthreads();
    Mass above = 0;
    uint32_t slot = 0;  // Once a lane is past the capacity, it lists no more.
    SieveGroups(job_, notes, low, kNoCeiling,
                [&](const Members<Row>& members, uint32_t level, bool is_new) {
                  const Mass mass = members.MassFrom(Threshold(end), weigher);
                  const uint32_t near =
                      members.Reaching(Threshold(level)) & ~members.Reaching(Threshold(end));
                  if (is_new) above += mass;
                  ForEachBit(is_new && slot < kCapacity ? near : 0, [&](int bit) {
                    slot = atomicInc(&storage_.count, INT32_MAX);
                    if (slot < kCapacity) storage_.indices[slot] = members.IndexOfBit(bit);
                  });
                });
    return job_.OverCluster(above, Sum());
  }

  __device__ bool IsWhole() const { return Uniform(storage_.count <= kCapacity); }

  // For the whole block, if the list is whole.
  template <typename Visit>
  __device__ void ForEachIn(const select::Window& window, Visit visit) const {
#pragma unroll 1
    for (uint32_t first = 0; first < Uniform(storage_.count); first += select::kThreads) {
      const uint32_t slot = first + threadIdx.x;
      if (slot >= storage_.count) continue;
      const int index = storage_.indices[slot];
      const Key key = job_.row.KeyOf(job_.row.LevelAt(index), index);
      if (window.Has(key)) visit(key);
    }
  }

 private:
  using Threshold = select::LevelThreshold<typename Row::Format>;

  Job<Row>& job_;
  Storage& storage_;
};

}  // namespace sortilege::sampling
