// What each route through the kernel is given for a row, and what it hands back.
#pragma once

#include <cstdint>

#include "cuda/common/launch.cuh"
#include "cuda/common/messages.cuh"
#include "cuda/common/reduce.cuh"
#include "cuda/common/warp_variable.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/parameters.cuh"
#include "cuda/sampling/sample.h"
#include "cuda/select/row.cuh"

namespace sortilege::sampling {

// Scores and joint top-p need the whole row's weight, however small k is. They have kernels of
// their own, since even an untaken branch slows the others down.
template <typename Format, bool kSurveys>
struct JobFormat : Format {
  static constexpr bool kSurveysEveryRow = kSurveys;
};

// What the host works out. It comes first, since the first use of each 64 bytes of a kernel's
// arguments is a cache miss, and the first thing that a block does needs only this and the input.
struct LaunchFacts {
  int resident_rows;       // How many the GPU works on at once.
  int16_t prefetch_steps;  // Of a block's own row.
  bool expects_scan;       // Most rows will start with the narrow route's scan.
  Tiling tiling;
};

struct KernelArguments : LaunchFacts, SampleArguments {};

template <typename Row>
__device__ Row RowAt(const SampleArguments& arguments, int number) {
  const auto* rows = static_cast<const typename Row::Bits*>(arguments.values);
  return Row(rows + number * arguments.row_stride, arguments.vocabulary);
}

// Every filter keeps the largest keys, down to some key.
struct KeptSet {
  Key least;
  Mass mass;
};

// What a route finds out. Every warp knows whether the route is kInvalid, but only the one that
// reports has the rest.
struct Outcome {
  WarpVariable<Route> route;
  WarpVariable<int> is_reported_here;  // At first, in the leader's first warp.
  WarpVariable<Key> drawn;             // If the job draws.
  WarpVariable<Key> least_kept;        // If it describes.
  WarpVariable<Mass> kept_mass;        // If it scores; so too
  WarpVariable<Mass> raw_mass;         // the whole row's at temperature 1,
  WarpVariable<uint32_t> top;          // and the level that both are relative to.
};

template <typename RowType>
class Job {
 public:
  using Row = RowType;
  using Format = typename Row::Format;
  using Weigher = typename Format::Weigher;

  struct Storage {
    typename Exchange<Row::kBlocks>::Storage exchange;
    Postbox<Row::kBlocks> survey_postbox;
    Reducer<select::kWarps> reducer;
    RowParameters::Storage parameters[select::kWarps];
    Outcome outcomes[select::kWarps];
  };

  __device__ Job(const KernelArguments& arguments, int row_number, Storage& storage)
      : arguments(arguments),
        row_number(row_number),
        warp(UniformWarp()),
        row(RowAt<Row>(arguments, row_number)),
        parameters(arguments, row_number, storage.parameters[warp]),
        exchange(storage.exchange),
        reducer(storage.reducer),
        outcome(storage.outcomes[warp]),
        storage_(storage) {}

  // What the caller asked for: tokens, log-probabilities or filtered logits.
  __device__ bool Draws() const { return !Format::kAreLogits || arguments.tokens.data; }
  __device__ bool Scores() const {
    return Format::kAreLogits && Format::kSurveysEveryRow && arguments.logprobs.data;
  }
  __device__ bool Filters() const { return Format::kAreLogits && arguments.filtered.data; }

  // A draw alone only has to know whether the tokens that it tries are kept.
  __device__ bool Describes() const { return Scores() || Filters(); }

  __device__ bool Decode(int k) { return parameters.Decode<Format::kAreLogits>(k); }
  __device__ bool HasTopP() const { return parameters.top_p() < 1; }
  __device__ bool HasJointTopP() const { return arguments.order == Order::kJoint && HasTopP(); }
  __device__ Sharpness sharpness() const { return parameters.sharpness(); }
  __device__ OwnTiles<Row::kBlocks> own_tiles() const { return {arguments.tiling, warp}; }

  // The first survey's summaries come apart from the rounds of messages, which need not wait for
  // them.
  __device__ Postbox<Row::kBlocks>& survey_postbox() const { return storage_.survey_postbox; }

  __device__ float WeightOf(Key key, const Weigher& weigher) const {
    return weigher(ValueOf<Format>(row.LevelOf(key)));
  }

  // Meaningless for a token outside the row.
  __device__ Key ScoredKey() const {
    const int token = parameters.scored_token();
    return row.KeyOf(row.LevelAt(token), token);
  }

  // In a race among tokens.
  __device__ uint32_t ScoreOf(Key key, const Weigher& weigher) const {
    const float pace = parameters.Random().Paces(Ticket::OfToken(row.IndexOf(key))).x;
    return Score(WeightOf(key, weigher), pace);
  }

  // Both edges are moved by more than rounding can move a mass or a weight. A token that lies
  // exactly on one is then treated as in exact arithmetic: top-p drops it, and min-p keeps it.
  static constexpr float kEdgeShift = 1 - 0x1p-19f;

  // Top-p keeps the tokens whose predecessors have less mass than this.
  __device__ Mass TopPGoal(Mass measured) const {
    return max(__float2ull_rn(measured * (parameters.top_p() * kEdgeShift)), 1ull);
  }

  // The least key that min-p keeps; with no filter, the least that has any probability.
  __device__ Key MinPFloor(uint32_t top) const {
    const float fraction = parameters.min_p() * kEdgeShift;
    if (fraction <= 0) return row.LeastKeyAt(1);
    return row.LeastKeyAt(LevelAtFraction<Format>(top, fraction, parameters.temperature()));
  }

  // For tests. Takes a Route or a Detour.
  template <typename Way>
  __device__ void Report(Way way) const {
    const RowOutput<int32_t>& routes = arguments.routes;
    if (__builtin_expect(routes.data != nullptr, false)) {
      atomicOr(routes.data + Afresh(row_number) * routes.stride, int32_t(way));
    }
  }

  __device__ void NoteKept(KeptSet kept) {
    outcome.least_kept = kept.least;
    outcome.kept_mass = kept.mass;
  }

  __device__ void NoteRawWeight(uint32_t top, float weight) {
    outcome.top = top;
    outcome.raw_mass = MassOf(weight);
  }

  template <typename Value, typename OverWarp>
  __device__ Value OverCluster(Value value, OverWarp over_warp) {
    __syncthreads();
    return reducer.OverCluster(exchange, value, over_warp, [] {});
  }

  // For a late use of the row's layout, which then need not be held in registers.
  __device__ Row FreshRow() const { return RowAt<Row>(arguments, Afresh(row_number)); }

  // Keeps memory busy once the cluster has read this row. A longer or earlier prefetch would hold
  // up the blocks' own further loads.
  __device__ void PrefetchNextRow() const {
    constexpr int kSteps = 3;
    const int next_row = row_number + arguments.resident_rows;
    if (next_row < arguments.rows && warp == 0) RowAt<Row>(arguments, next_row).Prefetch(kSteps);
  }

  const KernelArguments& arguments;
  const int row_number;
  const int warp;
  const Row row;
  RowParameters parameters;
  Exchange<Row::kBlocks> exchange;
  Reducer<select::kWarps>& reducer;
  Outcome& outcome;

 private:
  Storage& storage_;
};

}  // namespace sortilege::sampling
