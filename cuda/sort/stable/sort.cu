// The order of a stable sort's launches.

#include <algorithm>

#include "cuda/sort/stable/job.cuh"

namespace sortilege::sort::stable {
namespace {

// The same job, but with its results on their way to another kernel.
Job Into(Job job, Items sink) {
  job.sink = sink;
  job.indices = nullptr;
  job.strides.output = 1;
  return job;
}

cudaError_t LaunchRadixSort(Job job, cudaStream_t stream) {
  // Until the last pass, the output serves as a second spare.
  const Items borrowed =
      job.indices ? Items{nullptr, reinterpret_cast<Pair*>(job.indices)} : job.sink;
  SORTILEGE_RETURN_IF_ERROR(LaunchClear(job, job.parts.radix.zeros, stream));
  SORTILEGE_RETURN_IF_ERROR(LaunchDigitCounts(job, stream));
  for (job.pass = 0; job.pass + 1 < ElementBytes(job.dtype); ++job.pass) {
    const Items sink = job.pass % 2 == 0 ? job.parts.radix.spare : borrowed;
    SORTILEGE_RETURN_IF_ERROR(LaunchRadixPass(Into(job, sink), stream));
    if (!job.parts.radix.packed) job.source = sink;
  }
  return LaunchRadixPass(job, stream);
}

// Of one row. Only the device will know whether that overflows, so a radix sort is launched too.
cudaError_t LaunchSampleSort(Job job, cudaStream_t stream) {
  const SampleScratch& scratch = job.parts.sample;
  Job of_samples = Into(job, {nullptr, scratch.samples});
  of_samples.source = of_samples.sink;
  of_samples.length = of_samples.kept = job.sample.samples;
  of_samples.radix = job.sample.radix;
  of_samples.parts.radix = scratch.radix;
  SORTILEGE_RETURN_IF_ERROR(LaunchSample(job, stream));
  SORTILEGE_RETURN_IF_ERROR(LaunchRadixSort(of_samples, stream));
  SORTILEGE_RETURN_IF_ERROR(LaunchSplits(job, stream));
  SORTILEGE_RETURN_IF_ERROR(LaunchLeaves(job, stream));
  job.is_needed = scratch.overflows;
  return LaunchRadixSort(job, stream);
}

cudaError_t LaunchAll(Job job, RowStarts starts, cudaStream_t stream) {
  if (job.selection == Selection::kByCluster) return LaunchClusterSelection({job, starts}, stream);
  if (job.selection == Selection::kByGrid) {
    if (job.ordering == Ordering::kNone) return LaunchGridSelection(job, stream);
    const Items selected = {nullptr, job.parts.selection.selected};
    SORTILEGE_RETURN_IF_ERROR(LaunchGridSelection(Into(job, selected), stream));
    job.source = selected;
    job.length = job.kept;
    starts = WholeRows(job.rows, job.length);
  }
  if (job.ordering == Ordering::kRanking) return LaunchRanking(job, stream);
  if (job.ordering == Ordering::kNetwork) return LaunchShortRows({job, starts}, stream);
  return job.ordering == Ordering::kRadix ? LaunchRadixSort(job, stream)
                                          : LaunchSampleSort(job, stream);
}

}  // namespace

cudaError_t Sort(const Problem& problem, const Plan& plan, const Arguments& arguments,
                 cudaStream_t stream) {
  // A cluster seeks the largest keys.
  const bool is_reversed = arguments.is_descending != (plan.selection == Selection::kByCluster);
  Job job = {problem, plan, TieOrder(problem.dtype, is_reversed, problem.wants_indices)};
  job.strides = arguments.strides;
  job.detours = arguments.detours;
  LayOutScratch(problem, plan, arguments.scratch, &job.parts);
  for (int64_t row = 0; row < problem.rows; row += plan.rows_at_once) {
    const auto at_row = [&](const void* tensor, int64_t row_bytes) -> void* {
      return tensor ? static_cast<char*>(const_cast<void*>(tensor)) + row * row_bytes : nullptr;
    };
    const int64_t element_bytes = ElementBytes(problem.dtype);
    job.rows = std::min(plan.rows_at_once, problem.rows - row);
    job.source = {at_row(arguments.input, problem.length * element_bytes)};
    job.sink = {at_row(arguments.values, problem.kept * element_bytes)};
    job.indices = static_cast<int64_t*>(at_row(arguments.indices, problem.kept * sizeof(int64_t)));
    SORTILEGE_RETURN_IF_ERROR(LaunchAll(job, arguments.starts, stream));
  }
  return cudaSuccess;
}

}  // namespace sortilege::sort::stable
