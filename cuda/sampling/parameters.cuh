// Reading a row's parameters on the device.
#pragma once

#include <cstdint>

#include "cuda/common/warp.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/sampling/sample.h"

namespace sortilege::sampling {

// Lane i of each warp holds parameter i, so one round trip to memory fetches them all. Every
// method is for a whole warp.
class RowParameters {
 public:
  __device__ RowParameters(const SampleArguments& arguments, int row)
      : arguments_(arguments), row_(row) {
    const RowParameter& own = arguments.parameters[min(Lane(), kParameterCount - 1)];
    low_ = own.constant;
    high_ = own.constant >> 32;
    has_low_ = own.data != nullptr;
    has_high_ = has_low_ && own.dtype == Dtype::kInt64;
    words_ = static_cast<const uint32_t*>(own.data) + row * own.stride * (has_high_ ? 2 : 1);
  }

  // Only starts the loads: the first use of a value waits for them.
  __device__ void Load() {
    if (has_low_) low_ = words_[0];
    if (has_high_) high_ = words_[1];
  }

  // Does not wait for the loads.
  __device__ bool MayHaveTopK() const {
    return arguments_.parameters[kTopK].data != nullptr ||
           arguments_.parameters[kTopK].constant > 0;
  }

  __device__ bool AnyNan() const {
    return arguments_.parameters[kTopK].dtype == Dtype::kFloat32 && isnan(Float(kTopK));
  }

  // 0 for no filter. A token is kept if fewer than k are ahead of it, so a fraction rounds up.
  __device__ int TopK() const {
    const bool is_float = arguments_.parameters[kTopK].dtype == Dtype::kFloat32;
    const int64_t k = is_float ? __float2int_ru(Float(kTopK)) : Integer(kTopK);
    return k > 0 && k < arguments_.vocabulary ? k : 0;
  }

  __device__ RandomStream Random() const {
    return {uint64_t(Integer(kSeed)), uint64_t(Integer(kOffset)),
            uint32_t(arguments_.seed_is_shared ? row_ : 0)};
  }

 private:
  __device__ float Float(Parameter parameter) const {
    return __uint_as_float(FromLane(low_, parameter));
  }

  __device__ int64_t Integer(Parameter parameter) const {
    const uint32_t low = FromLane(low_, parameter);
    const uint64_t high = FromLane(high_, parameter);
    return arguments_.parameters[parameter].dtype == Dtype::kInt32 ? int64_t{int32_t(low)}
                                                                   : int64_t(high << 32 | low);
  }

  const SampleArguments& arguments_;
  const int row_;
  const uint32_t* words_;
  bool has_low_;
  bool has_high_;
  uint32_t low_;
  uint32_t high_;
};

}  // namespace sortilege::sampling
