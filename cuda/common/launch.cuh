// Launching a kernel in clusters, as a programmatic dependent of the kernel before it.
//
// Such a kernel may start while its predecessor still runs. Until it has called AwaitPredecessor
// it may not read or write global memory; it may only prefetch into L2, which stays coherent.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "cuda/common/status.h"

namespace sortilege {

__device__ inline void AwaitPredecessor() { cudaGridDependencySynchronize(); }

// Lets the next kernel start, as far as its own wait. Only after AwaitPredecessor.
__device__ inline void AdmitSuccessor() { cudaTriggerProgrammaticLaunchCompletion(); }

// The address and the size are multiples of 16. CCCL has no wrapper for this instruction.
__device__ inline void PrefetchIntoL2(const void* address, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

// The aligned part of some elements.
template <typename Element>
__device__ void PrefetchIntoL2(const Element* first, const Element* end) {
  constexpr uintptr_t kUnit = 16;
  const uintptr_t start = (reinterpret_cast<uintptr_t>(first) + kUnit - 1) & -kUnit;
  const uintptr_t stop = reinterpret_cast<uintptr_t>(end) & -kUnit;
  if (start < stop) PrefetchIntoL2(reinterpret_cast<const void*>(start), stop - start);
}

__device__ inline void PrefetchIntoL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

inline cudaError_t CountMultiprocessors(int* count) {
  int device;
  SORTILEGE_RETURN_IF_ERROR(cudaGetDevice(&device));
  return cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device);
}

// The shape of a launch.
class Grid {
 public:
  Grid(int clusters, dim3 cluster, int threads, int shared_bytes)
      : config_{dim3(clusters * cluster.x, cluster.y), dim3(threads), size_t(shared_bytes)} {
    cluster_.val.clusterDim = {cluster.x, cluster.y, 1};
  }

  // Asks for only as much shared memory as that many blocks on a multiprocessor need, so that the
  // rest is L1. A dependent kernel otherwise keeps the split that its predecessor had.
  void LeaveRoomFor(int blocks) {
    constexpr int64_t kMostBytes = 228 * 1024;
    constexpr int64_t kReservedBytes = 1024;  // For each block.
    const int64_t bytes = blocks * (config_.dynamicSmemBytes + kReservedBytes);
    carveout_ = {cudaLaunchAttributePreferredSharedMemoryCarveout};
    carveout_.val.sharedMemCarveout = (std::min(bytes, kMostBytes) * 100 - 1) / kMostBytes + 1;
  }

  template <typename Arguments>
  cudaError_t Launch(void (*kernel)(Arguments), const Arguments& arguments,
                     cudaStream_t stream) const {
    cudaLaunchAttribute attributes[] = {
        {cudaLaunchAttributeProgrammaticStreamSerialization}, cluster_, carveout_};
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = config_;
    config.stream = stream;
    config.attrs = attributes;
    config.numAttrs = std::size(attributes);
    return cudaLaunchKernelEx(&config, kernel, arguments);
  }

  // How many such clusters the current device runs at once. Part of a GPU may have room for none.
  template <typename Arguments>
  cudaError_t CountResidentClusters(void (*kernel)(Arguments), int* count) const {
    cudaLaunchAttribute cluster = cluster_;
    cudaLaunchConfig_t config = config_;
    config.attrs = &cluster;
    config.numAttrs = 1;
    return cudaOccupancyMaxActiveClusters(count, kernel, &config);
  }

 private:
  cudaLaunchConfig_t config_;
  cudaLaunchAttribute cluster_ = {cudaLaunchAttributeClusterDimension};
  cudaLaunchAttribute carveout_ = {cudaLaunchAttributeIgnore};
};

}  // namespace sortilege
