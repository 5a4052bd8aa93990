// Launches the kernel of a plan's width. This file is compiled once for each SORTILEGE_DTYPE.

#include <array>
#include <utility>

#include "cuda/common/launch.cuh"
#include "cuda/linear/job.h"
#include "cuda/linear/kernel.cuh"

namespace sortilege::linear {
namespace {

constexpr Dtype kDtype = Dtype::SORTILEGE_DTYPE;
using Kernel = void (*)(Job);

template <int... kEach>
constexpr std::array<Kernel, sizeof...(kEach)> KernelsOf(std::integer_sequence<int, kEach...>) {
  return {LinearKernel<FloatOf<kDtype>, (kEach + 1) * kWidthUnit>...};
}

constexpr auto kKernels = KernelsOf(std::make_integer_sequence<int, kMaxWidth / kWidthUnit>());

}  // namespace

template <>
cudaError_t Launch<kDtype>(const Job& job, cudaStream_t stream) {
  const Plan& plan = job.plan;
  const Grid grid(plan.clusters, dim3(plan.left.blocks, plan.right.blocks),
                  BlockThreads(plan.warpgroups), plan.shared_bytes);
  return grid.Launch(kKernels[plan.width / kWidthUnit - 1], job, stream);
}

template <>
cudaError_t PrepareDevice<kDtype>(Device* device) {
  for (const Kernel kernel : kKernels) {
    SORTILEGE_RETURN_IF_ERROR(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxSharedBytes));
  }
  for (int blocks = 1; blocks <= kMaxClusterBlocks; ++blocks) {
    const Grid grid(1, blocks, BlockThreads(MaxWarpgroups(kWidthUnit)), kMaxSharedBytes);
    SORTILEGE_RETURN_IF_ERROR(grid.CountResidentClusters(kKernels[0], &device->clusters[blocks]));
  }
  return cudaSuccess;
}

}  // namespace sortilege::linear
