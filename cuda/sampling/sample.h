// The sampler: one launch, and no scratch memory, for each of the things that it can be asked.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/common/dtype.h"
#include "cuda/select/plan.h"

namespace sortilege::sampling {

constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxRows = (1 << 27) - 1;  // Times the largest cluster, that fits a grid.

// One value for each row: element row * stride of `data`, or `constant` if there is no data.
struct RowParameter {
  const void* data = nullptr;
  int64_t stride = 0;
  int64_t constant = 0;         // The bits of a value of this dtype.
  Dtype dtype = Dtype::kInt64;  // Or int32; for a filter, also float32.
};

enum Parameter {
  kTemperature,
  kTopK,
  kTopP,
  kMinP,
  kFilterCount,
  kSeed = kFilterCount,
  kOffset,
  kScoredToken,
  kParameterCount
};

// Whose mass top-p measures: what top-k left, the whole row's, or what top-k and min-p left.
enum class Order { kSequential, kJoint, kMinPFirst };

// The way that a row went through the kernel. It never changes a result.
enum class Route : int32_t {
  kInvalid,
  kGreedy,
  kGather,
  kRadixThenGather,
  kFirstDraw,  // The wide route, and then the furthest of these that was reached there.
  kSieve,
  kLaterRound,
  kTooCloseToCall,
};

// Further turns that a row may take within a route, as bits above it.
enum class Detour : int32_t {
  kGatherFromSurvey = 1 << 8,
  kSortFourToALane = 1 << 9,
  kDecideAmongMany = 1 << 10,
  kMinPKeepsMany = 1 << 11,
  kWiderNucleusWindow = 1 << 12,
  kSurplusTiesAtCut = 1 << 13,
  kSettleTies = 1 << 14,
  kTally = 1 << 15,
  kNoTallyAcrossZero = 1 << 16,
  kNoTallyOfManyStretches = 1 << 17,
  kSieveAmongTies = 1 << 18,
  kBoundInLaterPass = 1 << 19,
  kShortlist = 1 << 20,
  kShortlistOverflow = 1 << 21,
  kCutAboveShortlist = 1 << 22,
  kPairwiseCut = 1 << 23,
};

template <typename Value>
struct RowOutput {
  Value* data = nullptr;
  int64_t stride = 0;  // From row to row, in elements.
};

struct SampleArguments {
  const void* values;  // Each row is contiguous.
  Dtype dtype;
  bool are_logits;  // Or else probabilities, which take no temperature and give only tokens.
  int rows;
  int vocabulary;
  int64_t row_stride;

  RowParameter parameters[kParameterCount];
  Order order;
  bool seed_is_shared;
  bool tokens_are_int32;  // Or else int64.
  int64_t invalid_token;

  // The outputs that are present say what to do. `filtered` comes alone, and may be `values`. The
  // two log-probabilities come together: of the drawn token, or without `tokens` of kScoredToken.
  RowOutput<void> tokens;
  RowOutput<float> logprobs;
  RowOutput<float> raw_logprobs;
  RowOutput<void> filtered;

  // For tests, which show that each route is reached and that launch shapes agree.
  RowOutput<int32_t> routes;  // Start at zero, and get the Route and each Detour.
  int cluster_blocks = 0;     // Overrides the plan's, unless 0. A lone block refuses a long row.
};

// As `cluster_blocks`.
constexpr int kOneSmallBlock = -1;

inline int RowBytes(const SampleArguments& arguments) {
  return arguments.vocabulary * ElementBytes(arguments.dtype);
}

// Launches on the current device.
cudaError_t Sample(const SampleArguments& arguments, cudaStream_t stream);

// The same for one kind of input, job and block. Each is compiled from kernel.cu on its own, so in
// parallel.
template <Dtype kDtype, bool kAreLogits, bool kSurveysEveryRow, int kThreads>
cudaError_t SampleAs(const SampleArguments& arguments, const select::Clusters& clusters,
                     cudaStream_t stream);

}  // namespace sortilege::sampling
