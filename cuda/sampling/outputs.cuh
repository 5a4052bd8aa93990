// Writing what a route found out about a row.
#pragma once

#include <cmath>
#include <cstdint>

#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/job.cuh"

namespace sortilege::sampling {

template <typename Output, typename Value>
__device__ void StoreRow(const Output& output, int row, Value value) {
  if (output.data) static_cast<Value*>(output.data)[row * output.stride] = value;
}

// Halving keeps the difference finite, as in Logits::Weigher.
__device__ inline float LogProbability(float logit, float top, float temperature, Mass mass) {
  const float exponent = 2 * Divide(fmaf(logit, 0.5f, -0.5f * top), temperature);
  const float others = Divide(mass - MassOf(1), kUnitMass);
  return logit == -INFINITY ? logit : exponent - log1pf(others);
}

// For the thread that has the outcome.
template <typename Row>
__device__ void StoreLogprobs(const Job<Row>& job) {
  using Format = typename Row::Format;
  const Row& row = job.row;
  const Outcome& outcome = job.outcome;
  const int64_t token = job.Draws() ? row.IndexOf(outcome.drawn()) : job.parameters.scored_token();
  float logprob = NAN;
  float raw_logprob = NAN;
  if (outcome.route() != Route::kInvalid && token >= 0 && token < row.length()) {
    const Key key = job.Draws() ? outcome.drawn() : job.ScoredKey();
    const float logit = ValueOf<Format>(row.LevelOf(key));
    const float top = ValueOf<Format>(outcome.top());
    logprob = LogProbability(logit, top, job.parameters.temperature(), outcome.kept_mass());
    if (key < outcome.least_kept()) logprob = -INFINITY;
    raw_logprob = LogProbability(logit, top, 1, outcome.raw_mass());
  }
  StoreRow(job.arguments.logprobs, job.row_number, logprob);
  StoreRow(job.arguments.raw_logprobs, job.row_number, raw_logprob);
}

// For all threads of the cluster. They start to load before they call `await_least`, for the least
// key that is kept. A thread writes just the elements that it reads, so the output may be the
// input.
template <typename Row, typename AwaitLeast>
__device__ __forceinline__ void StoreFiltered(const Job<Row>& job, bool is_valid,
                                              AwaitLeast await_least) {
  using Format = typename Row::Format;
  const Row& row = job.row;
  const RowOutput<void>& output = job.arguments.filtered;
  auto* elements = static_cast<typename Row::Bits*>(output.data) + job.row_number * output.stride;

  // The pieces are shifted so that the stores are aligned.
  const int origin = (select::ElementsBeforeAlignment(elements) - Row::kWidth) % Row::kWidth;
  const int pieces = uint32_t(row.length() - origin - 1) / Members<Row>::kPieceElements + 1;
  // The first warp may be the last to come here, so it gets the fewest. Each goes backwards, from
  // what is the likeliest to be in a cache still.
  constexpr int kStride = select::kWarps * Row::kBlocks;
  int piece = (select::kWarps - 1 - job.warp) * Row::kBlocks + Row::Rank();
  if (piece >= pieces) {
    await_least();  // The block has to stay until that has come.
    return;
  }
  piece += uint32_t(pieces - 1 - piece) / kStride * kStride;
  Members<Row> members(row, piece, Lane(), origin);
  const auto threshold = row.ThresholdAt(await_least());
#pragma unroll 1
  while (true) {
    members.Keep(threshold);
#pragma unroll
    for (int step = 0; step < kPieceSteps; ++step) {
      typename Row::Vector vector = members.vector(step);
      constexpr uint32_t kNans = ~(Format::kSign * Format::kEach);
      if (!is_valid) vector = {kNans, kNans, kNans, kNans};
      const int first = members.IndexAt(step * Row::kWidth);
      if (first >= 0 && first + Row::kWidth <= row.length()) {
        // A streaming store leaves L2 to the rows that have yet to be read again.
        __stcs(reinterpret_cast<uint4*>(elements + first), cuda::std::bit_cast<uint4>(vector));
        continue;
      }
#pragma unroll 1
      for (int index = max(first, 0); index < min(first + Row::kWidth, row.length()); ++index) {
        elements[index] = vector.BitsAt(index - first);
      }
    }
    piece -= kStride;
    if (piece < 0) return;
    members = Members<Row>(row, piece, Lane(), origin);
  }
}

// For the thread that has the outcome.
template <typename Row>
__device__ void StoreResults(const Job<Row>& job) {
  const SampleArguments& arguments = job.arguments;
  const Outcome& outcome = job.outcome;
  const bool is_valid = outcome.route() != Route::kInvalid;
  const int64_t token = is_valid ? job.row.IndexOf(outcome.drawn()) : arguments.invalid_token;
  if (arguments.tokens_are_int32) {
    StoreRow(arguments.tokens, job.row_number, int32_t(token));
  } else {
    StoreRow(arguments.tokens, job.row_number, token);
  }
  job.Report(outcome.route());
  if (job.Scores()) StoreLogprobs(job);
}

}  // namespace sortilege::sampling
