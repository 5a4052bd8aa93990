// Each thread gathers one aligned vector of a target, an element at a time, and stores it whole.
// Neighbouring threads follow the source's shorter stride, so that they share its sectors in L1.

#include "cuda/common/integers.h"
#include "cuda/common/launch.cuh"
#include "cuda/linear/align.h"
#include "cuda/linear/shape.h"

namespace sortilege::linear {
namespace {

constexpr int kThreads = 256;
constexpr int kVectorElements = kAlignmentBytes / kElementBytes;

struct alignas(kAlignmentBytes) Vector {
  uint16_t elements[kVectorElements];
};

struct Job {
  FactorCopies copies;
  int row_vectors;
  uint32_t first_blocks;
};

__global__ void __launch_bounds__(kThreads) AlignFactors(const __grid_constant__ Job job) {
  // Find the vector.
  const bool is_second = blockIdx.x >= job.first_blocks;
  const FactorCopy& copy = is_second ? job.copies.second : job.copies.first;
  const uint64_t number =
      uint64_t{blockIdx.x - (is_second ? job.first_blocks : 0)} * kThreads + threadIdx.x;
  const bool is_transposed = copy.row_stride < copy.column_stride;
  const uint32_t inner_extent = is_transposed ? copy.rows : job.row_vectors;
  const uint32_t outer = number / inner_extent;
  const uint32_t inner = number - uint64_t{outer} * inner_extent;
  const int row = is_transposed ? inner : outer;
  const int vector = is_transposed ? outer : inner;
  if (row >= copy.rows || vector >= job.row_vectors) return;

  const int column = vector * kVectorElements;
  const uint16_t* const source = static_cast<const uint16_t*>(copy.source) + row * copy.row_stride +
                                 column * copy.column_stride;
  PrefetchIntoL2(source);
  AwaitPredecessor();
  AdmitSuccessor();

  // Copy it.
  Vector gathered = {};
#pragma unroll
  for (int i = 0; i < kVectorElements; ++i) {
    if (i < job.copies.depth - column) gathered.elements[i] = source[i * copy.column_stride];
  }
  static_cast<Vector*>(copy.target)[int64_t{row} * job.row_vectors + vector] = gathered;
}

}  // namespace

cudaError_t Align(const FactorCopies& copies, cudaStream_t stream) {
  const int row_vectors = DivideUp(copies.depth, kVectorElements);
  const auto blocks_for = [&](const FactorCopy& copy) {
    return uint32_t((int64_t{copy.rows} * row_vectors + kThreads - 1) / kThreads);
  };
  const Job job = {copies, row_vectors, blocks_for(copies.first)};
  return Grid(job.first_blocks + blocks_for(copies.second), 1, kThreads, 0)
      .Launch(AlignFactors, job, stream);
}

}  // namespace sortilege::linear
