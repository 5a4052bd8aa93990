// What a cluster of blocks does with one row. The row's k picks its route: narrow_route.cuh up to
// 1,024, and wide_route.cuh above that or with no k.
//
// Both routes draw by races whose times are keyed by places in the row. They add up masses as
// integers, and floats in an order that only V decides. So every result is a function of the row,
// its parameters and its random stream, and of nothing about the launch.
#pragma once

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/sampling/job.cuh"
#include "cuda/sampling/narrow_route.cuh"
#include "cuda/sampling/outputs.cuh"
#include "cuda/sampling/survey.cuh"
#include "cuda/sampling/surveyed_chunks.cuh"
#include "cuda/sampling/wide_route.cuh"

namespace sortilege::sampling {

template <typename Row>
class RowSampler {
 public:
  struct Storage {
    typename Job<Row>::Storage job;
    Postbox<Row::kBlocks> cut_postbox;
    Key least_kept;
    typename NarrowRoute<Row>::LastingStorage narrow_lasting;
    union {
      typename NarrowRoute<Row>::Storage narrow;
      typename WideRoute<Row>::Storage wide;
    };
  };

  // A narrow row that is surveyed uses parts of both routes' storage at once.
  static_assert(offsetof(Storage, wide.notes) == offsetof(Storage, narrow.chunks),
                "A thread's scan overwrites only its own notes");
  static_assert(offsetof(Storage, wide.notes.weights) <= offsetof(Storage, narrow.gather),
                "A gather reads the survey's maxima");
  static_assert(offsetof(Storage, wide.inboxes) >=
                        offsetof(Storage, narrow.bins) + sizeof(select::BoundBins) &&
                    offsetof(Storage, wide.inboxes) + sizeof(TileInboxes) <=
                        offsetof(Storage, narrow.gather.candidates.tags),
                "The summaries have to outlast a scan, its bound and the listing of chunks");

  __device__ RowSampler(const KernelArguments& arguments, int row_number)
      : storage_(DynamicShared<Storage>()), job_(arguments, row_number, storage_.job) {}

  __device__ __forceinline__ void Run() {
    SetUp();
    AwaitPredecessor();
    TakeRoute();
    if (job_.Filters()) Filter();
    if (job_.outcome.is_reported_here() && Lane() == 0) StoreResults(job_);
  }

 private:
  __device__ void SetUp() {
    job_.outcome.route = Route::kInvalid;
    job_.outcome.is_reported_here = Row::Rank() == select::kLeader && job_.warp == 0;
    storage_.narrow_lasting.Open();
    if (threadIdx.x == select::kThreads - 1) {
      storage_.job.exchange.Open();
      storage_.job.survey_postbox.Open(1);
      storage_.cut_postbox.Open(1);
    }
    if (threadIdx.x < kParameterCount) job_.parameters.Prefetch();
    JoinCluster();
  }

  __device__ __forceinline__ void TakeRoute() {
    // Where a scan is likely, it starts before k has come, so that the two waits overlap. A batch
    // of logits often has wide rows too, whose own loads would queue behind a longer start.
    constexpr int kEarlySteps = Row::Format::kAreLogits ? 4 : select::kScanSteps;
    constexpr bool kSurveysEveryRow = Row::Format::kSurveysEveryRow;
    const bool expects_scan = !kSurveysEveryRow && job_.arguments.expects_scan;
    const Row& row = job_.row;
    select::ScanBatch<Row> batch;
    job_.parameters.Load();
    if (!kSurveysEveryRow) row.template LoadStartIf<kEarlySteps>(expects_scan, batch);

    const int k = job_.parameters.QuickTopK();
    NarrowRoute<Row> narrow(job_, storage_.narrow, storage_.narrow_lasting, k);
    // A greedy row that is surveyed needs no scan.
    const bool is_narrow = k >= (kSurveysEveryRow ? 2 : 1) && k <= select::kMaxGatheredK;
    Survey<Row> survey(job_, storage_.wide.inboxes);
    // What a narrow row leaves until it has to wait for its peers anyway.
    const auto catch_up = [&] {
      if (!kSurveysEveryRow) return job_.Decode(k);
      if (IsFirstWarp()) NoteWholeRow(survey.Collect(WeighingOf(true)));
      return true;
    };
    if (kSurveysEveryRow || __builtin_expect(!is_narrow, false)) {
      const Members<Row> first_piece = survey.LoadFirstPiece();
      if (!job_.Decode(k)) return;

      const Weighing weighing = WeighingOf(is_narrow);
      survey.ReadAll(first_piece, weighing, storage_.wide.notes);
      if (!is_narrow) return WideRoute<Row>(job_, storage_.wide).Run(weighing);

      if (SurveyedChunks<Row>::Suffice(k, job_.arguments.tiling)) {
        job_.Report(Detour::kGatherFromSurvey);
        const SurveyedChunks<Row> chunks(job_, storage_.wide.notes.maxima);
        return narrow.Run(chunks.ThreadMaxima(), chunks, catch_up);
      }
    }
    if (!expects_scan) row.template LoadStartIf<kEarlySteps>(true, batch);
    row.template LoadPart<kEarlySteps, select::kScanSteps>(batch, 0);
    narrow.ScanAndRun(batch, catch_up);
  }

  // A narrow row that only scores needs no weight but the raw one.
  __device__ Weighing WeighingOf(bool is_narrow) const {
    const Sharpness raw = Sharpness::Raw();
    const Sharpness sharpness = is_narrow && !job_.HasJointTopP() ? raw : job_.sharpness();
    return {sharpness, job_.Scores() && sharpness.factor != raw.factor};
  }

  __device__ void NoteWholeRow(const Totals& totals) {
    job_.NoteRawWeight(totals.top, totals.raw_weight);
    if (Lane() == 0) storage_.narrow_lasting.whole_mass = MassOf(totals.weight);
  }

  // Whoever knows the cut has heard from every block, so none has any more to read.
  __device__ __forceinline__ void Filter() {
    const Outcome& outcome = job_.outcome;
    const auto route = Route(Uniform(int(outcome.route())));
    const bool is_sent = route == Route::kGather || route == Route::kRadixThenGather ||
                         (route == Route::kGreedy && Row::Format::kSurveysEveryRow);
    Postbox<Row::kBlocks>& postbox = storage_.cut_postbox;
    if (is_sent && outcome.is_reported_here() && Lane() < Row::kBlocks) {
      postbox.Send(Lane(), &storage_.least_kept, outcome.least_kept());
      postbox.Declare(Lane(), sizeof(Key));
    }
    StoreFiltered(job_, route != Route::kInvalid, [&] {
      if (!is_sent) return outcome.least_kept();
      postbox.Wait();
      return storage_.least_kept;
    });
  }

  Storage& storage_;
  Job<Row> job_;
};

}  // namespace sortilege::sampling
