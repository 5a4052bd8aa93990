// A value that is worked out once for each device.
#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <mutex>

#include "cuda/common/status.h"

namespace sortilege {

template <typename Value>
class PerDevice {
 public:
  // For the current device. `make(Value*)` returns an error code, and a failure is not kept.
  template <typename Make>
  cudaError_t Get(Make make, Value* value) {
    int device;
    SORTILEGE_RETURN_IF_ERROR(cudaGetDevice(&device));
    const std::lock_guard lock(mutex_);
    auto known = values_.find(device);
    if (known == values_.end()) {
      Value made = {};
      SORTILEGE_RETURN_IF_ERROR(make(&made));
      known = values_.emplace(device, made).first;
    }
    *value = known->second;
    return cudaSuccess;
  }

 private:
  std::mutex mutex_;
  std::map<int, Value> values_;
};

}  // namespace sortilege
