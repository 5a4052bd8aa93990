// A survey reads a row, or the part of it above some key, and weighs its groups and its tiles.
//
// A tile is weighed against its own maximum, so one read is enough although the row's maximum is
// not known yet. Each warp sends the summaries of its tiles straight to every block, where any warp
// can add them up.
#pragma once

#include <cstdint>

#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/groups.cuh"
#include "cuda/sampling/job.cuh"

namespace sortilege::sampling {

struct alignas(16) TileSummary {
  uint32_t top;
  float reference;  // What the weights are relative to.
  float weight;
  float raw_weight;
};

struct Weighing {
  Sharpness sharpness;
  bool with_raw = false;  // Also at temperature 1. Otherwise the weight stands in for the raw one.
};

// Two, since a peer may be one survey ahead.
struct TileInboxes {
  TileSummary summaries[2][kMaxTiles];
};

// What a survey leaves of each of the block's groups.
struct SurveyNotes {
  GroupValues maxima;
  GroupValues weights;                              // Relative to the tile's reference.
  uint16_t queues[select::kWarps][2 * kWarpLanes];  // For sieve.cuh.
};

// The weights are relative to the top.
struct Totals {
  const TileSummary* tiles;  // Valid until the survey after next.
  uint32_t top;
  float weight;
  float raw_weight;
  float lane_weight;  // Of the tiles whose number is this lane's, modulo the warp's width.
};

// Every method is for all threads of the cluster, unless it says otherwise.
template <typename Row>
class Survey {
 public:
  __device__ Survey(Job<Row>& job, TileInboxes& inboxes) : job_(job), inboxes_(inboxes) {}

  __device__ __forceinline__ Members<Row> LoadFirstPiece() const {
    return {job_.row, job_.own_tiles().At(0) * job_.own_tiles().pieces(), Lane()};
  }

  // Each piece arrives while the one before it is weighed. Collect has to follow.
  __device__ __forceinline__ void ReadAll(Members<Row> next, Weighing weighing,
                                          SurveyNotes& notes) {
    const auto tiles = job_.own_tiles();
    if (threadIdx.x == 0) job_.survey_postbox().Declare(Row::Rank(), InboxBytes());
    TileSummary group = {};
    uint32_t highest = Format::kAbsent;
#pragma unroll 1
    for (int turn = 0, piece = 0; turn < tiles.turns();) {
      const Members<Row> members = next;
      const bool starts_tile = piece == 0;
      const bool ends_tile = ++piece == tiles.pieces();
      if (ends_tile) piece = 0;
      if (turn + ends_tile < tiles.turns()) {
        next = Members<Row>(job_.row, tiles.At(turn + ends_tile) * tiles.pieces() + piece, Lane());
      }

      highest = members.Higher(starts_tile ? Format::kAbsent : highest);
      const uint32_t maximum = select::HighestIn<Format>(highest);
      const uint32_t top = WarpMax(Format::Level(maximum));
      group = Weigh(members, top, weighing, starts_tile, group);
      if (!ends_tile) continue;

      notes.maxima.OwnAt(turn) = Format::ValueAt(maximum, 0);
      notes.weights.OwnAt(turn) = group.weight;
      SendSum(group, weighing.with_raw, job_.survey_postbox(),
              Inbox(kFirstInbox) + tiles.At(turn++));
    }
  }

  // After ReadAll. Reads only the tiles that reach `least`.
  __device__ __forceinline__ Totals ReadFrom(Key least, uint32_t top, SurveyNotes& notes) {
    const auto tiles = job_.own_tiles();
    const Weigher weigher(ValueOf<Format>(top), job_.sharpness());
    __syncthreads();  // Other warps may still be reading what the last survey left.
    job_.exchange.Expect(InboxBytes());
#pragma unroll 1
    for (int turn = 0; turn < tiles.turns(); ++turn) {
      TileSummary group = {top, Weigher::Reference(ValueOf<Format>(top))};
      if (LanesWhere(GroupReaches(job_.row, tiles, turn, notes.maxima, least)) != 0) {
#pragma unroll 1
        for (int piece = 0; piece < tiles.pieces(); ++piece) {
          Members<Row> members(job_.row, tiles.At(turn) * tiles.pieces() + piece, Lane());
          members.Keep(job_.row.ThresholdAt(least));
          group.weight += members.Weight(weigher);
        }
      }
      notes.weights.OwnAt(turn) = group.weight;
      SendSum(group, false, job_.exchange.postbox(),
              Inbox(job_.exchange.parity()) + tiles.At(turn));
    }
    __syncthreads();
    const TileSummary* inbox = Inbox(job_.exchange.parity());
    job_.exchange.Wait();
    return AddUp(inbox, {job_.sharpness()});
  }

  // After ReadAll, one warp of each block has to call this before the block exits or surveys again.
  __device__ __forceinline__ Totals Collect(Weighing weighing) {
    job_.survey_postbox().Wait();
    return AddUp(Inbox(kFirstInbox), weighing);
  }

  __device__ TileSummary* Inbox(int number) const { return inboxes_.summaries[number]; }

 private:
  using Format = typename Row::Format;
  using Weigher = typename Format::Weigher;

  // As if the first survey were the round of messages before round 0.
  static constexpr int kFirstInbox = 1;

  __device__ uint32_t InboxBytes() const {
    return job_.arguments.tiling.tiles * sizeof(TileSummary);
  }

  // A group so far: these members, and any `earlier` ones, which had a reference of their own.
  __device__ __forceinline__ static TileSummary Weigh(const Members<Row>& members, uint32_t top,
                                                      Weighing weighing, bool starts_tile,
                                                      const TileSummary& earlier) {
    const Weigher weigher(ValueOf<Format>(top), weighing.sharpness);
    const Weigher raw_weigher(ValueOf<Format>(top), Sharpness::Raw());
    float2 weights =
        weighing.with_raw ? members.Weights(weigher, raw_weigher) : float2{members.Weight(weigher)};
    if (!starts_tile) {
      weights.x = fmaf(earlier.weight, weigher(earlier.reference), weights.x);
      weights.y = fmaf(earlier.raw_weight, raw_weigher(earlier.reference), weights.y);
    }
    return {top, Weigher::Reference(ValueOf<Format>(top)), weights.x, weights.y};
  }

  // Adds up the warp's groups, and sends that to every block.
  __device__ void SendSum(TileSummary group, bool with_raw, Postbox<Row::kBlocks>& postbox,
                          TileSummary* slot) {
    group.weight = WarpSum(group.weight);
    if (with_raw) group.raw_weight = WarpSum(group.raw_weight);
    if (Lane() < Row::kBlocks) {
      postbox.Send(Lane(), reinterpret_cast<uint4*>(slot), cuda::std::bit_cast<uint4>(group));
    }
  }

  __device__ __forceinline__ Totals AddUp(const TileSummary* inbox, Weighing weighing) const {
    constexpr int kMost = kMaxTiles / kWarpLanes;
    const bool are_few = Row::kBlocks == 1 || job_.arguments.tiling.tiles <= kMaxTiles / 2;
    return are_few ? AddUp<kMost / 2>(inbox, weighing) : AddUp<kMost>(inbox, weighing);
  }

  // With kEach tiles to a lane. Past the end, the last tile repeats and weighs nothing.
  template <int kEach>
  __device__ __forceinline__ Totals AddUp(const TileSummary* inbox, Weighing weighing) const {
    const int last = job_.arguments.tiling.tiles - 1;
    TileSummary tiles[kEach];
    Totals totals = {inbox};
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      tiles[i] = inbox[min(i * kWarpLanes + Lane(), last)];
      totals.top = max(totals.top, tiles[i].top);
    }
    totals.top = WarpMax(totals.top);

    const auto lane_sum = [&](float TileSummary::* weight, Sharpness sharpness) {
      const Weigher weigher(ValueOf<Format>(totals.top), sharpness);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        const float scale = weigher(tiles[i].reference);
        if (i * kWarpLanes + Lane() <= last) sum = fmaf(tiles[i].*weight, scale, sum);
      }
      return sum;
    };
    totals.lane_weight = lane_sum(&TileSummary::weight, weighing.sharpness);
    totals.weight = WarpSum(totals.lane_weight);
    totals.raw_weight = weighing.with_raw
                            ? WarpSum(lane_sum(&TileSummary::raw_weight, Sharpness::Raw()))
                            : totals.weight;
    return totals;
  }

  Job<Row>& job_;
  TileInboxes& inboxes_;
};

}  // namespace sortilege::sampling
