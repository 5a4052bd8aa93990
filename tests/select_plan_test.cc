// The launch plan of the sampler and of topk, on whole and partial GPUs.

#include <cstdio>
#include <initializer_list>

#include "cuda/select/plan.h"
#include "cuda/select/shape.h"

namespace {

using namespace sortilege::select;

constexpr int kH100Multiprocessors = 132;
int failures = 0;

void Expect(bool holds, const char* claim, int rows, int row_bytes, int multiprocessors) {
  if (holds) return;
  ++failures;
  std::printf("Not so for %d rows of %d bytes on %d multiprocessors: %s\n", rows, row_bytes,
              multiprocessors, claim);
}

void CheckShape(int rows, int row_bytes, bool writes_rows, int multiprocessors) {
  const auto expect = [&](bool holds, const char* claim) {
    Expect(holds, claim, rows, row_bytes, multiprocessors);
  };
  const int blocks = PlanClusterBlocks(rows, row_bytes, writes_rows, multiprocessors);
  expect((blocks >= 1 && blocks <= 4) || blocks == 8 || blocks == kMaxClusterBlocks,
         "a kernel exists for the cluster size");
  expect(blocks > 1 || row_bytes <= kUsualBlock.MaxLoneRowBytes(), "a lone block can take the row");
  expect(!SuitsSmallBlocks(rows, row_bytes, 2, 0, multiprocessors) ||
             (row_bytes <= kSmallBlock.MaxLoneRowBytes() && rows > multiprocessors) ||
             row_bytes <= kSmallBlock.max_candidates * 2,
         "small blocks get only many rows that fit, or rows that they can gather whole");

  const int step_bytes = blocks * kThreads * kVectorBytes;
  expect(row_bytes <= kMaxRememberedSteps * step_bytes || blocks == kMaxClusterBlocks,
         "the row is read only once, if any cluster can do that");
  expect(row_bytes > step_bytes || blocks == 1, "a short row is not split further");
  expect(PlanClusterBlocks(rows, row_bytes + 4096, writes_rows, multiprocessors) >= blocks,
         "a longer row gets no fewer blocks");
  const int sharing = PlanBlocksPerMultiprocessor(rows, blocks, multiprocessors);
  expect(sharing == kBlocksPerMultiprocessor || (sharing == 1 && rows <= multiprocessors / blocks),
         "blocks are kept apart only if they then all run at once");
}

}  // namespace

int main() {
  for (const int multiprocessors : {16, 60, 78, 114, kH100Multiprocessors}) {
    for (const int rows : {1, 2, 7, 8, 13, 25, 33, 34, 64, 67, 256, 100'000, (1 << 27) - 1}) {
      for (int row_bytes = 2; row_bytes <= 4 << 24; row_bytes += row_bytes / 4 + 2) {
        CheckShape(rows, row_bytes, false, multiprocessors);
        CheckShape(rows, row_bytes, true, multiprocessors);
      }
    }
  }
  constexpr int kRowBytes = 4 * 151'936;
  Expect(PlanClusterBlocks(1, kRowBytes, false, kH100Multiprocessors) == kMaxClusterBlocks,
         "a lone row gets the largest cluster", 1, kRowBytes, kH100Multiprocessors);
  Expect(SuitsSmallBlocks(1000, 32'000, 2, 500, kH100Multiprocessors) &&
             !SuitsSmallBlocks(1000, 32'000, 4, 500, kH100Multiprocessors),
         "many short rows get small blocks, if those can bound k", 1000, 32'000,
         kH100Multiprocessors);
  Expect(SuitsSmallBlocks(1000, 4096, 4, kMaxGatheredK, kH100Multiprocessors),
         "shorter ones get them at any k", 1000, 4096, kH100Multiprocessors);
  Expect(SuitsSmallBlocks(1, 2048, 2, kMaxGatheredK - 1, kH100Multiprocessors),
         "even one tiny row gets a small block", 1, 2048, kH100Multiprocessors);
  return failures == 0 ? 0 : 1;
}
