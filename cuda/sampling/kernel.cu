// The sampler's kernel. A cluster of blocks takes one row, and the row's k picks its route:
// narrow_route.cuh up to 1,024, and wide_route.cuh above that or with no k.
//
// Both draw by races whose times are keyed by token indices, and both add up masses as integers. So
// every result is a function of the row, its parameters and its random stream, and of nothing about
// the launch.
//
// This file is compiled once for each SORTILEGE_DTYPE and SORTILEGE_ARE_LOGITS.

#include <type_traits>

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/narrow_route.cuh"
#include "cuda/sampling/outputs.cuh"
#include "cuda/sampling/plan.h"
#include "cuda/sampling/sample.h"
#include "cuda/sampling/wide_route.cuh"

namespace sortilege::sampling {
namespace {

template <typename Row>
class RowSampler {
 public:
  struct Storage {
    typename Job<Row>::Storage job;
    Key least_kept;
    typename NarrowRoute<Row>::LastingStorage narrow_lasting;
    union {
      typename NarrowRoute<Row>::Storage narrow;
      typename WideRoute<Row>::Storage wide;
    };
  };

  __device__ RowSampler(const KernelArguments& arguments, int row_number)
      : storage_(DynamicShared<Storage>()), job_(arguments, row_number, storage_.job) {}

  __device__ __forceinline__ void Run() {
    SetUp();
    AwaitPredecessor();
    TakeRoute();
    if (job_.outcome.is_reported_here && Lane() == 0) {
      StoreResults(job_);
      if (job_.Filters()) ShareLeastKept();
    }
    if (job_.Filters()) {
      SyncCluster();
      StoreFiltered(job_, job_.outcome.route != Route::kInvalid, storage_.least_kept);
    }
  }

 private:
  __device__ void SetUp() {
    job_.Note(&Outcome::route, Route::kInvalid);
    job_.Note(&Outcome::is_reported_here, Row::Rank() == select::kLeader && job_.warp == 0);
    storage_.narrow_lasting.Open();
    if (threadIdx.x == select::kThreads - 1) storage_.job.exchange.Open();
    if (threadIdx.x < kParameterCount) job_.parameters.Prefetch();
    JoinCluster();
  }

  __device__ __forceinline__ void TakeRoute() {
    // Where a scan is likely, it starts before k has come, so that the two waits overlap. A batch
    // of logits often has wide rows too, whose own loads would queue behind a longer start.
    constexpr int kEarlySteps = Row::Format::kAreLogits ? 4 : select::kScanSteps;
    const Row& row = job_.row;
    select::ScanBatch<Row> batch;
    job_.parameters.Load();
    row.template LoadStartIf<kEarlySteps>(job_.arguments.expects_scan, batch);

    const int k = job_.parameters.QuickTopK();
    const int least_narrow_k = job_.arguments.narrow_rows_survey ? 2 : 1;
    const bool is_narrow = k >= least_narrow_k && k <= select::kMaxGatheredK;
    if (__builtin_expect(!is_narrow || job_.arguments.narrow_rows_survey, false)) {
      Survey<Row> survey(job_, storage_.wide.inboxes);
      const Members<Row> first_piece = survey.LoadFirstPiece();
      if (!job_.Decode(k)) return;

      // A narrow row that only scores needs no weight but the raw one.
      const Sharpness raw = Sharpness::Raw();
      const Sharpness sharpness = is_narrow && !job_.HasJointTopP() ? raw : job_.sharpness();
      const Weighing weighing = {sharpness, job_.Scores() && sharpness.factor != raw.factor};
      survey.ReadAll(first_piece, weighing, storage_.wide.notes);
      if (!is_narrow) return WideRoute<Row>(job_, storage_.wide).Run(weighing);
      NoteWholeRow(survey, weighing);
      row.template LoadStartIf<kEarlySteps>(true, batch);
    } else if (!job_.arguments.expects_scan) {
      row.template LoadStartIf<kEarlySteps>(true, batch);
    }
    row.template LoadPart<kEarlySteps, select::kScanSteps>(batch, 0);
    NarrowRoute<Row>(job_, storage_.narrow, storage_.narrow_lasting, k).Run(batch);
  }

  // Ends the survey of a narrow row, whose scan then reads it again from L2.
  __device__ void NoteWholeRow(Survey<Row>& survey, Weighing weighing) {
    if (job_.warp == 0) {
      const Totals totals = survey.Collect(weighing);
      job_.NoteRawWeight(totals.top, totals.raw_weight);
      storage_.narrow_lasting.whole_mass = MassOf(totals.weight);
    } else {
      job_.exchange.Skip(1);
    }
    __syncthreads();
  }

  __device__ void ShareLeastKept() {
    const Key least = job_.outcome.kept.least;
#pragma unroll 1
    for (int rank = 0; rank < Row::kBlocks; ++rank) *InPeer(&storage_.least_kept, rank) = least;
  }

  Storage& storage_;
  Job<Row> job_;
};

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
  const int16_t prefetch_steps = arguments.rows <= resident_rows ? select::kScanSteps : 6;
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
  const int blocks = arguments.cluster_blocks != 0
                         ? arguments.cluster_blocks
                         : PlanClusterBlocks(arguments.rows, row_bytes, multiprocessors);
  return Launch<Format>(arguments, blocks, multiprocessors, stream);
}

template cudaError_t SampleAs<Dtype::SORTILEGE_DTYPE, SORTILEGE_ARE_LOGITS>(const SampleArguments&,
                                                                            cudaStream_t);

}  // namespace sortilege::sampling
