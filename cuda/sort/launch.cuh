// Launches one of the sorting kernels, on a job that tells the GPU's `multiprocessors`.
#pragma once

#include "cuda/common/integers.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/per_device.h"
#include "cuda/sort/shape.h"

namespace sortilege::sort {

// For a kernel whose dynamic shared memory is a `Storage`, or the first `bytes` of one.
template <auto kKernel, typename Storage, typename AnyJob>
cudaError_t Launch(const AnyJob& job, int blocks, cudaStream_t stream, int threads = kThreads,
                   int bytes = sizeof(Storage)) {
  static PerDevice<bool> allowances;
  const auto allow = [](bool*) {
    return cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                sizeof(Storage));
  };
  bool unused;
  SORTILEGE_RETURN_IF_ERROR(allowances.Get(allow, &unused));
  Grid grid(blocks, 1, threads, bytes);
  grid.LeaveRoomFor(DivideUp(blocks, job.multiprocessors));
  return grid.Launch(kKernel, job, stream);
}

}  // namespace sortilege::sort
