// The sampler. A cluster of blocks takes one row, and the row's k picks its route.
//
// For k up to 1,024, one read of the row gives a lower bound on the k-th largest probability. The
// few tokens that reach it go to the leader block, which draws among the k largest of them. For a
// larger k, radix selection finds the k-th largest exactly, and one more read draws among all that
// reach it. With no filter, that last read is the only one.
//
// Which draw is used depends on k alone, and both are races with times keyed by token indices. So
// the token is a function of the row, k and the random stream, and of nothing about the launch.

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/sampling/draw_candidates.cuh"
#include "cuda/sampling/draw_row.cuh"
#include "cuda/sampling/parameters.cuh"
#include "cuda/sampling/plan.h"
#include "cuda/sampling/probabilities.cuh"
#include "cuda/sampling/race.cuh"
#include "cuda/sampling/sample.h"
#include "cuda/select/bound.cuh"
#include "cuda/select/gather.cuh"
#include "cuda/select/radix.cuh"
#include "cuda/select/row.cuh"
#include "cuda/select/scan.cuh"

namespace sortilege::sampling {
namespace {

// Prefetches keep memory busy while blocks set up, and while they select. Longer ones hold up the
// selecting blocks' own loads.
constexpr int kOwnPrefetchSteps = 6;
constexpr int kNextRowPrefetchSteps = 2;

struct KernelArguments : SampleArguments {
  int resident_rows;  // How many the GPU works on at once.
};

template <int kBlocks>
struct SharedStorage {
  typename Exchange<kBlocks>::Storage exchange;
  select::ChunkMaxima chunks;
  select::BoundStorage bound;
  select::GatherStorage gather;
  RaceStorage race;
};

// Meaningful in the leader's first thread.
struct Outcome {
  int token = kNoToken;
  Route route = Route::kInvalid;
};

template <typename Format, int kBlocks>
class RowSampler {
 public:
  __device__ RowSampler(const KernelArguments& arguments, int row_number)
      : arguments_(arguments),
        row_number_(row_number),
        row_(RowAt(row_number)),
        parameters_(arguments, row_number),
        shared_(DynamicShared<SharedStorage<kBlocks>>()),
        exchange_(shared_.exchange) {}

  __device__ void Run() {
    SetUp();
    AwaitPredecessor();
    Store(Draw());
  }

 private:
  using Row = select::Row<Format, kBlocks>;

  __device__ Row RowAt(int number) const {
    const auto* rows = static_cast<const typename Format::Bits*>(arguments_.probabilities);
    return Row(rows + number * arguments_.row_stride, arguments_.vocabulary);
  }

  __device__ void SetUp() {
    row_.Prefetch(kOwnPrefetchSteps);
    shared_.bound.Open();
    if (threadIdx.x == select::kThreads - 1) {
      shared_.exchange.Open();
      shared_.gather.Open();
    }
    JoinCluster();
  }

  __device__ Outcome Draw() {
    parameters_.Load();
    if (parameters_.MayHaveTopK()) {
      // Start on the row before k has come, so that the two waits overlap.
      const auto first_batch = row_.template LoadBatch<select::kScanSteps>(0);
      const int k = parameters_.TopK();
      if (k != 0 && k <= select::kMaxGatheredK) return DrawAmongFew(k, first_batch);
      if (parameters_.AnyNan()) return {};
      if (k != 0) return DrawAmongMany(k);
    }
    return {DrawAmongKept([](uint32_t, int) { return true; }), Route::kWholeRow};
  }

  __device__ Outcome DrawAmongFew(int k, const select::ScanBatch<Row>& first_batch) {
    const auto maxima = select::ScanRow(row_, first_batch, shared_.chunks);
    HandOverMemory();
    const RandomStream random = parameters_.Random();

    const select::LevelRange range = select::BoundRow(maxima, k, shared_.bound, exchange_);
    if (!Format::IsValidRow(range.top)) return {};

    const auto score = [&](select::Key key) {
      const float time = random.WaitingTime(Heat::kTokens, row_.IndexOf(key));
      return Score(Format::Weight(row_.LevelOf(key)), time);
    };
    const select::Gathered gathered = select::Gather(row_, shared_.gather, exchange_)
                                          .Run(k, range, maxima, shared_.chunks, score);
    if (Row::Rank() != select::kLeader) return {};

    const select::Key winner =
        DrawFromCandidates(shared_.gather.candidates, gathered.count, k, shared_.race);
    return {row_.IndexOf(winner), gathered.overflowed ? Route::kRadixThenGather : Route::kGather};
  }

  __device__ Outcome DrawAmongMany(int k) {
    const select::Key threshold =
        select::SelectByRadix(row_, k, 0, {1, Format::kTopLevel}, shared_.gather.histogram);
    const auto is_kept = [&](uint32_t level, int index) {
      return row_.KeyOf(level, index) >= threshold;
    };
    return {DrawAmongKept(is_kept), Route::kRadixThenWholeRow};
  }

  template <typename IsKept>
  __device__ int DrawAmongKept(IsKept is_kept) {
    const RowDraw draw(row_, is_kept, parameters_.Random());
    const Entrant group = draw.RaceOwnGroups();
    HandOverMemory();
    return draw.Finish(group, shared_.race, exchange_);
  }

  // This block has read its share. Whatever comes next, kernel or row, can start on its own.
  __device__ void HandOverMemory() const {
    AdmitSuccessor();
    const int next_row = row_number_ + arguments_.resident_rows;
    if (next_row < arguments_.rows && Warp() == 0) RowAt(next_row).Prefetch(kNextRowPrefetchSteps);
  }

  __device__ void Store(Outcome outcome) const {
    if (Row::Rank() != select::kLeader || threadIdx.x != 0) return;
    const bool valid = outcome.token != kNoToken;
    arguments_.tokens[row_number_ * arguments_.token_stride] =
        valid ? outcome.token : arguments_.invalid_token;
    if (arguments_.routes) arguments_.routes[row_number_] = valid ? outcome.route : Route::kInvalid;
  }

  const KernelArguments& arguments_;
  const int row_number_;
  const Row row_;
  RowParameters parameters_;
  SharedStorage<kBlocks>& shared_;
  Exchange<kBlocks> exchange_;
};

template <typename Format, int kBlocks>
__global__ void __cluster_dims__(kBlocks)
    __launch_bounds__(select::kThreads, select::kBlocksPerMultiprocessor)
        SampleKernel(const __grid_constant__ KernelArguments arguments) {
  RowSampler<Format, kBlocks>(arguments, blockIdx.x / kBlocks).Run();
}

// Takes the largest cluster, up to `blocks`, that fits: part of a GPU may have no room for more.
template <typename Format, int kBlocks = select::kMaxClusterBlocks>
cudaError_t Launch(const SampleArguments& arguments, int blocks, int multiprocessors,
                   cudaStream_t stream) {
  static ClusterKernel kernel(SampleKernel<Format, kBlocks>, kBlocks, select::kThreads,
                              sizeof(SharedStorage<kBlocks>));
  bool fits = false;
  if (kBlocks <= blocks) SORTILEGE_RETURN_IF_ERROR(kernel.Prepare(&fits));
  if constexpr (kBlocks > select::kMinClusterBlocks) {
    if (!fits) return Launch<Format, kBlocks / 2>(arguments, blocks, multiprocessors, stream);
  }
  const int sharing = PlanBlocksPerMultiprocessor(arguments.rows, kBlocks, multiprocessors);
  const int resident_rows = multiprocessors * sharing / kBlocks;
  return kernel.Launch({arguments, resident_rows}, arguments.rows, sharing == 1, stream);
}

}  // namespace

cudaError_t Sample(const SampleArguments& arguments, cudaStream_t stream) {
  if (arguments.rows == 0) return cudaSuccess;
  int multiprocessors;
  SORTILEGE_RETURN_IF_ERROR(CountMultiprocessors(&multiprocessors));
  const int row_bytes = arguments.vocabulary * ElementBytes(arguments.dtype);
  const int blocks = arguments.cluster_blocks != 0
                         ? arguments.cluster_blocks
                         : PlanClusterBlocks(arguments.rows, row_bytes, multiprocessors);
  switch (arguments.dtype) {
    case Dtype::kFloat32:
      return Launch<Float32Probabilities>(arguments, blocks, multiprocessors, stream);
    case Dtype::kFloat16:
      return Launch<Float16Probabilities>(arguments, blocks, multiprocessors, stream);
    case Dtype::kBfloat16:
      return Launch<Bfloat16Probabilities>(arguments, blocks, multiprocessors, stream);
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace sortilege::sampling
