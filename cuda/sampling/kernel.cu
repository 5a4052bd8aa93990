// The sampler's kernel and its launch. A cluster takes one row, as row_sampler.cuh describes.
//
// This file is compiled once for each SORTILEGE_DTYPE, SORTILEGE_ARE_LOGITS and SORTILEGE_SURVEYS.

#include <algorithm>
#include <type_traits>

#include "cuda/common/launch.cuh"
#include "cuda/common/per_device.h"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/plan.h"
#include "cuda/sampling/row_sampler.cuh"
#include "cuda/sampling/sample.h"

namespace sortilege::sampling {
namespace {

template <typename Format, int kBlocks>
__global__ void __cluster_dims__(kBlocks)
    __launch_bounds__(select::kThreads, select::kBlocksPerMultiprocessor)
        SampleKernel(const __grid_constant__ KernelArguments arguments) {
  using Row = select::Row<Format, kBlocks>;
  const int row_number = blockIdx.x / kBlocks;
  // Before all else, so that memory is busy while the block sets up.
  RowAt<Row>(arguments, row_number).Prefetch(arguments.prefetch_steps);
  __syncwarp();
  RowSampler<Row>(arguments, row_number).Run();
}

KernelArguments ForKernel(const SampleArguments& arguments, int resident_rows) {
  const RowParameter& top_k = arguments.parameters[kTopK];
  // With more rows to come, a longer prefetch would hold up the blocks that are selecting.
  constexpr int kStepsInWaves = 6;
  const int16_t prefetch_steps =
      arguments.rows <= resident_rows ? select::kScanSteps : kStepsInWaves;
  const bool expects_scan = top_k.data || top_k.constant > 0;
  const Tiling tiling = Tiling::Of(arguments.vocabulary * ElementBytes(arguments.dtype));
  return {{resident_rows, prefetch_steps, expects_scan, tiling}, arguments};
}

// Readies a kernel on the current device, and finds the largest cluster that fits there.
cudaError_t Prepare(void (*kernel)(KernelArguments), int blocks, int shared_bytes,
                    int most_shared_bytes, int* largest_cluster) {
  SORTILEGE_RETURN_IF_ERROR(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes));
  SORTILEGE_RETURN_IF_ERROR(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  const cudaLaunchConfig_t config = {dim3(blocks), dim3(select::kThreads), size_t(shared_bytes)};
  return cudaOccupancyMaxPotentialClusterSize(largest_cluster, kernel, &config);
}

// Takes the largest cluster, up to `blocks`, that fits: part of a GPU may have no room for more.
template <typename Format, int kBlocks = select::kMaxClusterBlocks>
cudaError_t Launch(const SampleArguments& arguments, int blocks, int multiprocessors,
                   cudaStream_t stream) {
  // Past this size, two blocks leave a third less of the L1 cache. Small clusters have long slices.
  constexpr int kSharedBytes = sizeof(typename RowSampler<select::Row<Format, kBlocks>>::Storage);
  static_assert(kSharedBytes <= 81 * 1024 || kBlocks > 4);
  // With this much, no two blocks share a multiprocessor.
  constexpr int kUnsharedBytes = std::max(kSharedBytes, 115 * 1024);
  const auto kernel = SampleKernel<Format, kBlocks>;

  static PerDevice<int> largest_cluster;
  const auto prepare = [&](int* largest) {
    return Prepare(kernel, kBlocks, kSharedBytes, kUnsharedBytes, largest);
  };
  int largest = 0;
  if (kBlocks <= blocks) SORTILEGE_RETURN_IF_ERROR(largest_cluster.Get(prepare, &largest));
  if constexpr (kBlocks > 1) {
    constexpr int kSmaller = select::NextSmallerCluster(kBlocks);
    if (largest < kBlocks) {
      return Launch<Format, kSmaller>(arguments, blocks, multiprocessors, stream);
    }
  } else if (arguments.vocabulary * sizeof(typename Format::Bits) > kMaxLoneRowBytes) {
    return cudaErrorInvalidClusterSize;
  }
  const int sharing = PlanBlocksPerMultiprocessor(arguments.rows, kBlocks, multiprocessors);
  const int resident_rows = multiprocessors * sharing / kBlocks;
  const Grid grid(arguments.rows, kBlocks, select::kThreads,
                  sharing == 1 ? kUnsharedBytes : kSharedBytes);
  return grid.Launch(kernel, ForKernel(arguments, resident_rows), stream);
}

}  // namespace

template <Dtype kDtype, bool kAreLogits, bool kSurveysEveryRow>
cudaError_t SampleAs(const SampleArguments& arguments, cudaStream_t stream) {
  using Element = FloatOf<kDtype>;
  using Values = std::conditional_t<kAreLogits, Logits<Element>, Probabilities<Element>>;
  using Format = JobFormat<Values, kSurveysEveryRow>;

  int multiprocessors;
  SORTILEGE_RETURN_IF_ERROR(CountMultiprocessors(&multiprocessors));
  const int row_bytes = arguments.vocabulary * sizeof(Element);
  const int blocks =
      arguments.cluster_blocks != 0
          ? arguments.cluster_blocks
          : PlanClusterBlocks(arguments.rows, row_bytes, arguments.filtered.data, multiprocessors);
  return Launch<Format>(arguments, blocks, multiprocessors, stream);
}

template cudaError_t SampleAs<Dtype::SORTILEGE_DTYPE, SORTILEGE_ARE_LOGITS, SORTILEGE_SURVEYS>(
    const SampleArguments&, cudaStream_t);

}  // namespace sortilege::sampling
