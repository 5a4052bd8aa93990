#include "cuda/linear/choice.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "cuda/common/integers.h"
#include "cuda/linear/cost.h"

namespace sortilege::linear {
namespace {

// The blocks of a cluster, along the tokens and along the features.
struct Cluster {
  int token_blocks;
  int weight_blocks;
};
constexpr Cluster kClusters[] = {{1, 1}, {2, 1}, {1, 2}, {3, 1}, {1, 3}, {4, 1}, {2, 2}, {1, 4}};

// All of a tiling but the weight's rows.
struct Sketch {
  bool weight_is_left;
  Cluster cluster;
  int token_spans;
  int token_rows;

  Tiling With(int weight_rows) const {
    if (weight_is_left) {
      return {true, weight_rows, token_rows, cluster.weight_blocks, cluster.token_blocks};
    }
    return {false, token_rows, weight_rows, cluster.token_blocks, cluster.weight_blocks};
  }

  int MaxWeightRows() const {
    if (weight_is_left) return MaxLeftRows(token_rows);
    return token_rows <= MaxLeftRows(kMaxWidth) ? kMaxWidth : kMaxWidthOfThree;
  }
};

// Gives the weight's tiles the fewest rows that the fewest rounds allow, or a few more rounds. With
// half a round, the next kernel can start on the other half of the device.
void AddCandidates(const Problem& problem, const Sketch& sketch, int clusters,
                   std::vector<Tiling>& tilings) {
  constexpr int kMoreRounds = 2;
  const int blocks = sketch.cluster.weight_blocks;
  const auto pairs_for = [&](int rows) {
    return int64_t{sketch.token_spans} * DivideUp(problem.features, rows * blocks);
  };
  const int most_rows = sketch.MaxWeightRows();
  int last_rows = 0;
  const auto add = [&](int rows) {
    if (rows == last_rows || rows > most_rows || blocks > DivideUp(problem.features, rows)) return;
    tilings.push_back(sketch.With(last_rows = rows));
  };
  const auto add_within = [&](int64_t pairs) {
    const int spans = pairs / sketch.token_spans;
    if (spans == 0) return;
    add(RoundUp(DivideUp(problem.features, spans * blocks), FeatureUnit(problem.is_gated)));
  };

  add_within(clusters / 2);
  const int64_t fewest_rounds = (pairs_for(most_rows) + clusters - 1) / clusters;
  for (int more = 0; more <= kMoreRounds; ++more) add_within((fewest_rounds + more) * clusters);
  // Left rows cost by whole warpgroups, so two full ones are worth a try beside three.
  if (sketch.weight_is_left && last_rows > MaxLeftRows(kMaxWidth)) add(MaxLeftRows(kMaxWidth));
}

}  // namespace

std::vector<Tiling> CandidateTilings(const Problem& problem, const Device& device) {
  std::vector<Tiling> tilings;
  for (const Cluster& cluster : kClusters) {
    const int clusters = device.clusters[cluster.token_blocks * cluster.weight_blocks];
    if (clusters == 0 || cluster.token_blocks > DivideUp(problem.tokens, kWidthUnit)) continue;
    for (const bool weight_is_left : {false, true}) {
      const int most_rows = weight_is_left ? kMaxWidth : MaxLeftRows(kWidthUnit);
      int last_spans = 0;
      for (int limit = kWidthUnit; limit <= most_rows;
           limit += weight_is_left ? kWidthUnit : std::min(limit, kWarpgroupRows)) {
        const int spans = DivideUp(problem.tokens, limit * cluster.token_blocks);
        // Few tokens to a tile pay only where the weight is too small to fill the device.
        const bool is_too_fine = spans > clusters && limit < kWarpgroupRows;
        if (spans == last_spans || is_too_fine) continue;
        last_spans = spans;
        const int rows = DivideUp(problem.tokens, spans * cluster.token_blocks);
        AddCandidates(problem, {weight_is_left, cluster, spans, rows}, clusters, tilings);
      }
    }
  }
  return tilings;
}

Tiling ChooseTiling(const Problem& problem, const Device& device) {
  Tiling best = {};
  double least = std::numeric_limits<double>::infinity();
  for (const Tiling& tiling : CandidateTilings(problem, device)) {
    const double time = EstimatedTime(LayOut(tiling, problem, device), problem, device);
    if (time >= least) continue;
    least = time;
    best = tiling;
  }
  return best;
}

}  // namespace sortilege::linear
