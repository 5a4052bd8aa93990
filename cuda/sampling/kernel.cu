// The sampler's kernel and its launch. A cluster takes one row, as row_sampler.cuh describes.
//
// This file is compiled once for each SORTILEGE_DTYPE, SORTILEGE_ARE_LOGITS, SORTILEGE_SURVEYS and
// SORTILEGE_BLOCK.

#include <type_traits>

#include "cuda/common/integers.h"
#include "cuda/common/launch.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/row_sampler.cuh"
#include "cuda/sampling/sample.h"
#include "cuda/select/launch.cuh"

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

Tiling TilingOf(int row_bytes) {
  const int pieces = DivideUp(row_bytes, kPieceBytes);
  const int tile_pieces = DivideUp(pieces, kMaxTiles);
  return {DivideUp(pieces, tile_pieces), tile_pieces};
}

KernelArguments ForKernel(const SampleArguments& arguments, int resident_rows) {
  const RowParameter& top_k = arguments.parameters[kTopK];
  // With more rows to come, a longer prefetch would hold up the blocks that are selecting.
  constexpr int kStepsInWaves = 6;
  const int16_t prefetch_steps =
      arguments.rows <= resident_rows ? select::kScanSteps : kStepsInWaves;
  const bool expects_scan = top_k.data || top_k.constant > 0;
  const Tiling tiling = TilingOf(RowBytes(arguments));
  return {{resident_rows, prefetch_steps, expects_scan, tiling}, arguments};
}

template <typename Format>
struct Kernels {
  template <int kBlocks>
  struct Of {
    using Storage = typename RowSampler<select::Row<Format, kBlocks>>::Storage;
    static constexpr auto kKernel = SampleKernel<Format, kBlocks>;
  };
};

}  // namespace

template <Dtype kDtype, bool kAreLogits, bool kSurveysEveryRow, int kThreads>
cudaError_t SampleAs(const SampleArguments& arguments, const select::Clusters& clusters,
                     cudaStream_t stream) {
  using Element = FloatOf<kDtype>;
  using Values = std::conditional_t<kAreLogits, Logits<Element>, Probabilities<Element>>;
  using Format = JobFormat<Values, kSurveysEveryRow>;

  const auto make = [&](int resident_rows) { return ForKernel(arguments, resident_rows); };
  if constexpr (kThreads == select::kSmallBlock.threads) {
    return select::LaunchSmallBlocks<Kernels<Format>::template Of>(clusters, stream, make);
  } else {
    return select::LaunchClusters<Kernels<Format>::template Of>(clusters, stream, make);
  }
}

template cudaError_t SampleAs<Dtype::SORTILEGE_DTYPE, SORTILEGE_ARE_LOGITS, SORTILEGE_SURVEYS,
                              select::kThreads>(const SampleArguments&, const select::Clusters&,
                                                cudaStream_t);

}  // namespace sortilege::sampling
