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
constexpr Cluster kClusters[] = {{1, 1}, {2, 1}, {1, 2}, {3, 1}, {1, 3}, {4, 1},
                                 {2, 2}, {1, 4}, {8, 1}, {4, 2}, {2, 4}, {1, 8}};

// Adds the tilings that cut the tokens into so many spans. The weight's tiles are then as small as
// the rounds have room for. With half a round, the next kernel can start on the other half.
void AddCandidates(const Problem& problem, int clusters, bool weight_is_left, Cluster cluster,
                   int token_spans, std::vector<Tiling>& tilings) {
  const int token_rows = DivideUp(problem.tokens, token_spans * cluster.token_blocks);
  const int most_rows = weight_is_left ? kMaxLeftRows : kMaxWidth;
  const int64_t fewest_pairs =
      int64_t{token_spans} * DivideUp(problem.features, most_rows * cluster.weight_blocks);
  const int64_t fewest_rounds = (fewest_pairs + clusters - 1) / clusters;
  int last_rows = 0;
  for (const int64_t pairs : {int64_t{clusters / 2}, fewest_rounds * clusters,
                              (fewest_rounds + 1) * clusters, (fewest_rounds + 2) * clusters}) {
    if (pairs < fewest_pairs) continue;
    const int weight_tiles = pairs / token_spans * cluster.weight_blocks;
    const int rows =
        RoundUp(DivideUp(problem.features, weight_tiles), FeatureUnit(problem.is_gated));
    if (rows == last_rows || cluster.weight_blocks > DivideUp(problem.features, rows)) continue;
    last_rows = rows;
    tilings.push_back(
        weight_is_left
            ? Tiling{true, rows, token_rows, cluster.weight_blocks, cluster.token_blocks}
            : Tiling{false, token_rows, rows, cluster.token_blocks, cluster.weight_blocks});
  }
}

}  // namespace

std::vector<Tiling> CandidateTilings(const Problem& problem, const Device& device) {
  std::vector<Tiling> tilings;
  for (const Cluster& cluster : kClusters) {
    const int clusters = device.clusters[cluster.token_blocks * cluster.weight_blocks];
    if (clusters == 0 || cluster.token_blocks > DivideUp(problem.tokens, kWidthUnit)) continue;
    for (const bool weight_is_left : {false, true}) {
      int last_spans = 0;
      for (int limit = kWidthUnit; limit <= (weight_is_left ? kMaxWidth : kMaxLeftRows);
           limit += weight_is_left ? kWidthUnit : limit) {
        const int spans = DivideUp(problem.tokens, limit * cluster.token_blocks);
        // Few tokens to a tile pay only where the weight is too small to fill the device.
        const bool is_too_fine = spans > clusters && limit < kWarpgroupRows;
        if (spans == last_spans || is_too_fine) continue;
        AddCandidates(problem, clusters, weight_is_left, cluster, spans, tilings);
        last_spans = spans;
      }
    }
  }
  return tilings;
}

Tiling ChooseTiling(const Problem& problem, const Device& device) {
  Tiling best = {};
  double least = std::numeric_limits<double>::infinity();
  for (const Tiling& tiling : CandidateTilings(problem, device)) {
    const double time = EstimatedTime(Outline(tiling, problem, device), device);
    if (time >= least) continue;
    least = time;
    best = tiling;
  }
  return best;
}

}  // namespace sortilege::linear
