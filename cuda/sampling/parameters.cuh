// Reading a row's parameters on the device.
#pragma once

#include <cstdint>

#include "cuda/common/launch.cuh"
#include "cuda/common/warp.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/sampling/sample.h"

namespace sortilege::sampling {

// Lane i of each warp fetches parameter i, so one round trip to memory brings them all. Each warp
// then keeps its own copy in shared memory, which takes no barrier and leaves the registers free.
class RowParameters {
 public:
  struct Storage {
    uint64_t values[kParameterCount];
  };

  __device__ RowParameters(const SampleArguments& arguments, int row, Storage& storage)
      : arguments_(arguments), row_(row), values_(storage.values) {
    const RowParameter& own = Own();
    low_ = own.constant;
    high_ = own.constant >> 32;
    dtype_ = own.dtype;
    has_low_ = own.data != nullptr;
    has_high_ = has_low_ && own.dtype == Dtype::kInt64;
    words_ = static_cast<const uint32_t*>(own.data) + row * own.stride * (has_high_ ? 2 : 1);

    const bool ends_at_zero = Lane() == kTemperature || Lane() == kTopP;
    first_limit_ = ends_at_zero ? INT32_MIN : Lane() == kMinP ? 2 : 1;
    last_limit_ = Lane() == kTopK   ? max(1, arguments.vocabulary - 1)
                  : Lane() == kMinP ? INT32_MAX
                                    : 0;
  }

  __device__ void Prefetch() const {
    if (has_low_) PrefetchIntoL2(words_);
  }

  // Only starts the loads.
  __device__ void Load() {
    if (has_low_) low_ = words_[0];
    if (has_high_) high_ = words_[1];
  }

  // For a whole warp, after Load: the row's k, or 0 for none. This is all that choosing a route has
  // to wait for. Whatever keeps only the first maximum counts as k = 1.
  __device__ int QuickTopK() const {
    // A token is kept if fewer than k are ahead of it, so a fraction rounds up.
    const bool is_huge = dtype_ == Dtype::kInt64 && high_ != uint32_t(int32_t(low_) >> 31);
    int whole = dtype_ == Dtype::kFloat32 ? __float2int_ru(__uint_as_float(low_)) : low_;
    whole = is_huge ? int32_t(high_) >> 31 ^ INT32_MAX : whole;
    const uint32_t k = Lane() == kTopK ? whole : 1;
    return WarpMin(whole >= first_limit_ && whole <= last_limit_ ? k - 1 : UINT32_MAX) + 1;
  }

  // For a whole warp, with that k, before all that follows. Returns false if a filter is NaN.
  template <bool kHasTemperature>
  __device__ bool Decode(int k) {
    const Dtype dtype = Own().dtype;
    const int64_t integer =
        dtype == Dtype::kInt32 ? int64_t{int32_t(low_)} : int64_t(uint64_t{high_} << 32 | low_);
    float real = dtype == Dtype::kFloat32 ? __uint_as_float(low_) : integer;
    const bool any_nan = LanesWhere(isnan(real)) != 0;
    if (k == 1) real = Lane() == kMinP ? 0 : 1;

    // A filter leaves half of its slot free, where the temperature keeps its sharpness.
    const float2 filter = {Lane() == kTopK ? __int_as_float(k) : real,
                           kHasTemperature ? Sharpness::At(real).factor : 0};
    const uint64_t value = Lane() < kFilterCount ? cuda::std::bit_cast<uint64_t>(filter) : integer;
    if (Lane() < kParameterCount) values_[Lane()] = value;
    __syncwarp();
    return !any_nan;
  }

  __device__ float temperature() const { return Real(kTemperature); }
  __device__ Sharpness sharpness() const { return {Real(kTemperature, 1)}; }
  __device__ float top_p() const { return Real(kTopP); }
  __device__ float min_p() const { return Real(kMinP); }
  __device__ int top_k() const { return __float_as_int(Real(kTopK)); }
  __device__ int64_t scored_token() const { return values_[kScoredToken]; }

  __device__ RandomStream Random() const {
    return {values_[kSeed], values_[kOffset], uint32_t(arguments_.seed_is_shared ? row_ : 0)};
  }

 private:
  __device__ const RowParameter& Own() const {
    return arguments_.parameters[min(Lane(), kParameterCount - 1)];
  }

  __device__ float Real(Parameter parameter, int half = 0) const {
    return reinterpret_cast<volatile float*>(&values_[parameter])[half];
  }

  const SampleArguments& arguments_;
  const int row_;
  // Volatile, or the compiler would hold all that it can derive from them in registers.
  volatile uint64_t* const values_;

  const uint32_t* words_;
  Dtype dtype_;
  bool has_low_;
  bool has_high_;
  uint32_t low_;
  uint32_t high_;

  // Between these, rounded up, the lane's parameter limits how many tokens are kept.
  int first_limit_;
  int last_limit_;
};

}  // namespace sortilege::sampling
