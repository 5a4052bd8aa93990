// Launching a kernel in clusters, as a programmatic dependent of the kernel before it.
//
// Such a kernel may start while its predecessor still runs. Until it has called AwaitPredecessor
// it may not read or write global memory; it may only prefetch into L2, which stays coherent.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#define SORTILEGE_RETURN_IF_ERROR(call)                                       \
  do {                                                                        \
    if (const cudaError_t error = (call); error != cudaSuccess) return error; \
  } while (false)

namespace sortilege {

__device__ inline void AwaitPredecessor() { cudaGridDependencySynchronize(); }

// Lets the next kernel start, as far as its own wait. Only after AwaitPredecessor.
__device__ inline void AdmitSuccessor() { cudaTriggerProgrammaticLaunchCompletion(); }

// The address and the size are multiples of 16. CCCL has no wrapper for this instruction.
__device__ inline void PrefetchIntoL2(const void* address, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

__device__ inline void PrefetchIntoL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

inline cudaError_t CountMultiprocessors(int* count) {
  int device;
  SORTILEGE_RETURN_IF_ERROR(cudaGetDevice(&device));
  return cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device);
}

// A kernel declared with __cluster_dims__, with its block size and its dynamic shared memory.
template <typename Arguments>
class ClusterKernel {
 public:
  ClusterKernel(void (*kernel)(Arguments), int cluster_blocks, int threads, int shared_bytes)
      : kernel_(kernel),
        cluster_blocks_(cluster_blocks),
        threads_(threads),
        shared_bytes_(shared_bytes) {}

  // Readies the kernel on the current device, and tells whether a cluster fits there.
  cudaError_t Prepare(bool* fits) {
    int device;
    SORTILEGE_RETURN_IF_ERROR(cudaGetDevice(&device));
    const std::lock_guard lock(mutex_);
    if (fits_.count(device) == 0) {
      SORTILEGE_RETURN_IF_ERROR(cudaFuncSetAttribute(
          kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, SharedBytes(true)));
      SORTILEGE_RETURN_IF_ERROR(
          cudaFuncSetAttribute(kernel_, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
      const cudaLaunchConfig_t config = Configuration(1, false);
      int largest;
      SORTILEGE_RETURN_IF_ERROR(cudaOccupancyMaxPotentialClusterSize(&largest, kernel_, &config));
      fits_[device] = largest >= cluster_blocks_;
    }
    *fits = fits_[device];
    return cudaSuccess;
  }

  // With `alone`, no two blocks share a multiprocessor.
  cudaError_t Launch(const Arguments& arguments, int clusters, bool alone,
                     cudaStream_t stream) const {
    cudaLaunchAttribute dependent = {cudaLaunchAttributeProgrammaticStreamSerialization};
    dependent.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = Configuration(clusters, alone);
    config.stream = stream;
    config.attrs = &dependent;
    config.numAttrs = 1;
    return cudaLaunchKernelEx(&config, kernel_, arguments);
  }

 private:
  int SharedBytes(bool alone) const {
    constexpr int kOverHalfOfHopper = 115 * 1024;
    return alone ? std::max(shared_bytes_, kOverHalfOfHopper) : shared_bytes_;
  }

  cudaLaunchConfig_t Configuration(int clusters, bool alone) const {
    return {dim3(clusters * cluster_blocks_), dim3(threads_), size_t(SharedBytes(alone))};
  }

  void (*const kernel_)(Arguments);
  const int cluster_blocks_;
  const int threads_;
  const int shared_bytes_;
  std::mutex mutex_;
  std::map<int, bool> fits_;  // By device.
};

}  // namespace sortilege
