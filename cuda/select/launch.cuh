// Launches a kernel that gives each row a cluster, and is compiled for each size of cluster.
#pragma once

#include <algorithm>

#include "cuda/common/launch.cuh"
#include "cuda/common/per_device.h"
#include "cuda/select/plan.h"

namespace sortilege::select {

// Readies a kernel on the current device, and finds the largest cluster that fits there.
template <typename Arguments>
cudaError_t Prepare(void (*kernel)(Arguments), int blocks, int shared_bytes, int most_shared_bytes,
                    int* largest_cluster) {
  SORTILEGE_RETURN_IF_ERROR(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes));
  SORTILEGE_RETURN_IF_ERROR(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  const cudaLaunchConfig_t config = {dim3(blocks), dim3(kThreads), size_t(shared_bytes)};
  return cudaOccupancyMaxPotentialClusterSize(largest_cluster, kernel, &config);
}

// Takes the largest cluster that fits: part of a GPU may have no room for more. Variant<blocks> has
// the kKernel and its shared Storage. make(resident_rows) returns the kernel's arguments.
template <template <int> typename Variant, int kBlocks = kMaxClusterBlocks, typename Make>
cudaError_t LaunchClusters(const Clusters& clusters, cudaStream_t stream, Make make) {
  // Past this size, two blocks leave a third less of the L1 cache. Small clusters have long slices.
  constexpr int kSharedBytes = sizeof(typename Variant<kBlocks>::Storage);
  static_assert(kSharedBytes <= 81 * 1024 || kBlocks > 4);
  // With this much, no two blocks share a multiprocessor.
  constexpr int kUnsharedBytes = std::max(kSharedBytes, 115 * 1024);
  const auto kernel = Variant<kBlocks>::kKernel;

  static PerDevice<int> largest_cluster;
  const auto prepare = [&](int* largest) {
    return Prepare(kernel, kBlocks, kSharedBytes, kUnsharedBytes, largest);
  };
  int largest = 0;
  if (kBlocks <= clusters.blocks) SORTILEGE_RETURN_IF_ERROR(largest_cluster.Get(prepare, &largest));
  if constexpr (kBlocks > 1) {
    if (largest < kBlocks) {
      return LaunchClusters<Variant, NextSmallerCluster(kBlocks)>(clusters, stream, make);
    }
  } else if (clusters.needs_peers) {
    return cudaErrorInvalidClusterSize;
  }
  const int sharing = PlanBlocksPerMultiprocessor(clusters.rows, kBlocks, clusters.multiprocessors);
  const Grid grid(clusters.rows, kBlocks, kThreads, sharing == 1 ? kUnsharedBytes : kSharedBytes);
  return grid.Launch(kernel, make(clusters.multiprocessors * sharing / kBlocks), stream);
}

// The same, in a file that is compiled for kSmallBlock.
template <template <int> typename Variant, typename Make>
cudaError_t LaunchSmallBlocks(const Clusters& clusters, cudaStream_t stream, Make make) {
  constexpr int kSharedBytes = sizeof(typename Variant<1>::Storage);
  static_assert((kSharedBytes + 1024) * kBlocksPerMultiprocessor <= 228 * 1024);
  if (clusters.needs_peers) return cudaErrorInvalidClusterSize;
  Grid grid(clusters.rows, 1, kThreads, kSharedBytes);
  grid.LeaveRoomFor(kBlocksPerMultiprocessor);
  const int resident_rows = clusters.multiprocessors * kBlocksPerMultiprocessor;
  return grid.Launch(Variant<1>::kKernel, make(resident_rows), stream);
}

}  // namespace sortilege::select
