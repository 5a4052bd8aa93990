// Each thread gathers one vector of a target, an element at a time, and stores it whole.
//
// Neighbouring threads take a *run* of vectors in one row, and then the same run of the next row. A
// run is a whole row, unless the source is transposed. There it is short, so that a warp both reads
// and writes whole sectors.

#include <algorithm>

#include "cuda/common/integers.h"
#include "cuda/common/launch.cuh"
#include "cuda/common/row_copy.h"

namespace sortilege {
namespace {

constexpr int kThreads = 256;
constexpr int kTransposedRunVectors = 4;

template <typename Bits>
struct alignas(kCopyVectorBytes) Vector {
  static constexpr int kElements = kCopyVectorBytes / sizeof(Bits);
  Bits elements[kElements];
};

// One copy, and its share of the grid.
struct Part : RowCopy {
  uint32_t run_vectors;
  uint32_t blocks;
};

struct Job {
  Part first;
  Part second;
  int length;
  int row_vectors;
};

template <typename Bits>
__global__ void __launch_bounds__(kThreads) CopyVector(const __grid_constant__ Job job) {
  constexpr int kElements = Vector<Bits>::kElements;

  // Find the vector.
  const bool is_second = blockIdx.x >= job.first.blocks;
  const Part& part = is_second ? job.second : job.first;
  const uint64_t number =
      uint64_t{blockIdx.x - (is_second ? job.first.blocks : 0)} * kThreads + threadIdx.x;
  const uint64_t run = number / part.run_vectors;
  // Within its row. Where a run is a whole row, the test spares a division.
  const uint32_t runs_before = run < part.rows ? 0 : run / uint32_t(part.rows);
  const int row = run - uint64_t{runs_before} * part.rows;
  const uint32_t vector =
      runs_before * part.run_vectors + uint32_t(number - run * part.run_vectors);
  if (vector >= job.row_vectors) return;

  const int column = vector * kElements;
  const Bits* const source =
      static_cast<const Bits*>(part.source) + row * part.row_stride + column * part.column_stride;
  PrefetchIntoL2(source);
  AwaitPredecessor();
  AdmitSuccessor();

  // Copy it.
  Vector<Bits> gathered = {};
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    if (i < job.length - column) gathered.elements[i] = source[i * part.column_stride];
  }
  static_cast<Vector<Bits>*>(part.target)[int64_t{row} * job.row_vectors + vector] = gathered;
}

Part PartFor(const RowCopy& copy, int row_vectors) {
  const bool is_transposed = copy.rows > 1 && copy.row_stride < copy.column_stride;
  const int run_vectors =
      is_transposed ? std::min(kTransposedRunVectors, row_vectors) : row_vectors;
  const int64_t threads = int64_t{copy.rows} * RoundUp(row_vectors, run_vectors);
  return {copy, uint32_t(run_vectors), uint32_t((threads + kThreads - 1) / kThreads)};
}

}  // namespace

cudaError_t CopyRows(const RowCopies& copies, cudaStream_t stream) {
  const int row_vectors = DivideUp(copies.length, kCopyVectorBytes / copies.element_bytes);
  const Job job = {PartFor(copies.first, row_vectors), PartFor(copies.second, row_vectors),
                   copies.length, row_vectors};
  const auto kernel =
      copies.element_bytes == sizeof(uint16_t) ? CopyVector<uint16_t> : CopyVector<uint32_t>;
  return Grid(job.first.blocks + job.second.blocks, 1, kThreads, 0).Launch(kernel, job, stream);
}

}  // namespace sortilege
