// The sampler's kernel and its launch. A cluster takes one row, as row_sampler.cuh describes.
//
// This file is compiled once for each SORTILEGE_DTYPE and SORTILEGE_ARE_LOGITS.

#include <type_traits>

#include "cuda/common/launch.cuh"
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
  const RowParameter& top_p = arguments.parameters[kTopP];
  const bool may_have_top_p = top_p.data || top_p.constant != cuda::std::bit_cast<uint32_t>(1.0f);
  const bool surveys =
      arguments.logprobs.data || (arguments.order == Order::kJoint && may_have_top_p);
  // With more rows to come, a longer prefetch would hold up the blocks that are selecting.
  constexpr int kStepsInWaves = 6;
  const int16_t prefetch_steps =
      arguments.rows <= resident_rows ? select::kScanSteps : kStepsInWaves;
  const bool expects_scan = (top_k.data || top_k.constant > 0) && !surveys;
  const Tiling tiling = Tiling::Of(arguments.vocabulary * ElementBytes(arguments.dtype));
  return {{resident_rows, prefetch_steps, surveys, expects_scan, tiling}, arguments};
}

// Takes the largest cluster, up to `blocks`, that fits: part of a GPU may have no room for more.
template <typename Format, int kBlocks = select::kMaxClusterBlocks>
cudaError_t Launch(const SampleArguments& arguments, int blocks, int multiprocessors,
                   cudaStream_t stream) {
  // Past this size, two blocks leave a third less of the L1 cache. Small clusters have long slices.
  constexpr int kSharedBytes = sizeof(typename RowSampler<select::Row<Format, kBlocks>>::Storage);
  static_assert(kSharedBytes <= 81 * 1024 || kBlocks > 4);
  static ClusterKernel kernel(SampleKernel<Format, kBlocks>, kBlocks, select::kThreads,
                              kSharedBytes);
  bool fits = false;
  if (kBlocks <= blocks) SORTILEGE_RETURN_IF_ERROR(kernel.Prepare(&fits));
  if constexpr (kBlocks > select::kMinClusterBlocks) {
    if (!fits) return Launch<Format, kBlocks / 2>(arguments, blocks, multiprocessors, stream);
  }
  const int sharing = PlanBlocksPerMultiprocessor(arguments.rows, kBlocks, multiprocessors);
  const int resident_rows = multiprocessors * sharing / kBlocks;
  return kernel.Launch(ForKernel(arguments, resident_rows), arguments.rows, sharing == 1, stream);
}

}  // namespace

template <Dtype kDtype, bool kAreLogits>
cudaError_t SampleAs(const SampleArguments& arguments, cudaStream_t stream) {
  using Short = std::conditional_t<kDtype == Dtype::kFloat16, __half, __nv_bfloat16>;
  using Element = std::conditional_t<kDtype == Dtype::kFloat32, float, Short>;
  using Format = std::conditional_t<kAreLogits, Logits<Element>, Probabilities<Element>>;

  int multiprocessors;
  SORTILEGE_RETURN_IF_ERROR(CountMultiprocessors(&multiprocessors));
  const int row_bytes = arguments.vocabulary * sizeof(Element);
  const int blocks =
      arguments.cluster_blocks != 0
          ? arguments.cluster_blocks
          : PlanClusterBlocks(arguments.rows, row_bytes, arguments.filtered.data, multiprocessors);
  return Launch<Format>(arguments, blocks, multiprocessors, stream);
}

template cudaError_t SampleAs<Dtype::SORTILEGE_DTYPE, SORTILEGE_ARE_LOGITS>(const SampleArguments&,
                                                                            cudaStream_t);

}  // namespace sortilege::sampling
