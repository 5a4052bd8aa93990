// The order of a sort's launches.
//
// A long row of 32-bit keys moves four times, where a radix sort moves it nine: tiles.cu reads it
// and writes it grouped by bucket, and buckets.cu reads each bucket and writes it sorted.

#include <algorithm>
#include <utility>

#include "cuda/sort/job.cuh"
#include "cuda/sort/sort.h"

namespace sortilege::sort {
namespace {

Job MakeJob(const SortArguments& arguments, const Plan& plan) {
  Job job = {arguments, plan, KeyOrder(arguments.dtype, arguments.is_descending)};
  LayOutScratch(plan, job.length, job.scratch, &job.parts);
  return job;
}

cudaError_t LaunchBothPasses(const Job& job, cudaStream_t stream) {
  SORTILEGE_RETURN_IF_ERROR(LaunchTiles(job, stream));
  return LaunchBuckets(job, stream);
}

// The launches write to the output and to the scratch in turns, and the last to the output.
cudaError_t LaunchBlocksAndMerges(Job job, cudaStream_t stream) {
  void* spare = job.parts.keys;
  if (job.row_parts == 2) std::swap(job.output, spare);
  static_assert(kMaxRowParts == 4);
  SORTILEGE_RETURN_IF_ERROR(LaunchOneBlock(job, stream));
  for (; job.row_parts > 1; job.row_parts /= 2, job.part_keys *= 2) {
    job.input = job.output;
    std::swap(job.output, spare);
    SORTILEGE_RETURN_IF_ERROR(LaunchPartMerges(job, stream));
  }
  return cudaSuccess;
}

cudaError_t LaunchAll(const Job& job, cudaStream_t stream) {
  if (job.rows == 1 && job.length <= kMaxRankedKeys && job.input != job.output) {
    return LaunchRanking(job, stream);
  }
  if (job.method == Method::kOneBlock) return LaunchBlocksAndMerges(job, stream);
  if (job.method == Method::kCounting) return LaunchCounting(job, stream);
  if (job.sample_blocks != 0) SORTILEGE_RETURN_IF_ERROR(LaunchSample(job, stream));
  if (job.data == Data::kEven) {
    // Only the device will know which plan is to run, so both are launched.
    SORTILEGE_RETURN_IF_ERROR(LaunchProbe(job, stream));
    SORTILEGE_RETURN_IF_ERROR(LaunchBothPasses(MakeJob(job, StandInFor(job, job.length)), stream));
  }
  return LaunchBothPasses(job, stream);
}

}  // namespace

cudaError_t Sort(const SortArguments& arguments, const Plan& plan, cudaStream_t stream) {
  Job job = MakeJob(arguments, plan);
  const int64_t rows_at_once = plan.method == Method::kOneBlock ? INT32_MAX : 1;
  const int64_t row_bytes = int64_t{job.length} * ElementBytes(job.dtype);
  for (int64_t row = 0; row < arguments.rows; row += rows_at_once) {
    job.input = static_cast<const char*>(arguments.input) + row * row_bytes;
    job.output = static_cast<char*>(arguments.output) + row * row_bytes;
    job.rows = std::min(rows_at_once, arguments.rows - row);
    SORTILEGE_RETURN_IF_ERROR(LaunchAll(job, stream));
  }
  return cudaSuccess;
}

}  // namespace sortilege::sort
