// What the host hands to the kernel.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/linear/linear.h"
#include "cuda/linear/plan.h"

namespace sortilege::linear {

// A Table in terms of the left and the right factor's rows.
struct SidedTable {
  char* data;
  int64_t left_stride;  // In bytes.
  int64_t right_stride;
  bool is_float32;
  bool has_pairs;  // Every tile is as wide as the kernel, and its rows consist of aligned pairs.

  constexpr char* At(int64_t left, int64_t right) const {
    return data + left * left_stride + right * right_stride;
  }
};

constexpr int kAddends = 2;

struct Job {
  Plan plan;
  Factor x;
  Factor weight;
  int depth;
  Gate gate;
  bool out_has_vectors;  // Each token's features are contiguous, in whole and aligned vectors.
  SidedTable out;
  SidedTable addends[kAddends];
  CUtensorMap left_map;
  CUtensorMap right_map;
};

cudaError_t MakeJob(const LinearArguments& arguments, const Plan& plan, Job* job);

// These two are compiled from kernel.cu for each dtype on its own, so in parallel. The first
// readies the kernels on the current device, and describes it.
template <Dtype kDtype>
cudaError_t PrepareDevice(Device* device);

template <Dtype kDtype>
cudaError_t Launch(const Job& job, cudaStream_t stream);

}  // namespace sortilege::linear
