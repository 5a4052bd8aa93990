// A block moves a tile through shared memory, so that it both reads and writes whole lines. The
// tile is as narrow or as flat as the matrix, where PyTorch's copy takes several times as long.

#include <algorithm>
#include <cuda/std/bit>

#include "cuda/common/cluster.cuh"
#include "cuda/common/launch.cuh"
#include "cuda/sort/transpose.h"

namespace sortilege::sort {
namespace {

constexpr int kThreads = 256;
constexpr int kOwn = 8;
constexpr int kTileBits = 11;
static_assert(kThreads * kOwn == 1 << kTileBits);

struct Job : Transposition {
  int width_bits;  // Of a tile. Its height has the rest.
  uint32_t tiles_across;
  uint32_t tiles_down;
};

template <typename Bits>
__global__ void __launch_bounds__(kThreads) MoveTile(const __grid_constant__ Job job) {
  const int height_bits = kTileBits - job.width_bits;
  const int64_t left = int64_t{blockIdx.x % job.tiles_across} << job.width_bits;
  const int64_t top = int64_t{blockIdx.x / job.tiles_across % job.tiles_down} << height_bits;
  const int64_t matrix = blockIdx.x / job.tiles_across / job.tiles_down;
  const int width = min(job.width - left, int64_t{1} << job.width_bits);
  const int height = min(job.height - top, int64_t{1} << height_bits);
  const Bits* input = static_cast<const Bits*>(job.input) + matrix * job.matrix_stride +
                      top * job.row_stride + left * job.column_stride;
  Bits* output = static_cast<Bits*>(job.output) + (matrix * job.width + left) * job.height + top;
  Bits* const tile = &DynamicShared<Bits>();
  const int pitch = (1 << job.width_bits) + 1;  // Spreads a column over the banks.
  AwaitPredecessor();
  AdmitSuccessor();

  // The thread's i-th element, as a line and a place in it.
  const auto split = [](int i, int place_bits) {
    const int number = i * kThreads + threadIdx.x;
    return int2{number >> place_bits, number & ((1 << place_bits) - 1)};
  };
  Bits elements[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const auto [row, column] = split(i, job.width_bits);
    elements[i] =
        input[min(row, height - 1) * job.row_stride + min(column, width - 1) * job.column_stride];
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const auto [row, column] = split(i, job.width_bits);
    tile[row * pitch + column] = elements[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const auto [column, row] = split(i, height_bits);
    if (row < height && column < width)
      output[column * job.height + row] = tile[row * pitch + column];
  }
}

int BitsFor(int64_t length) { return cuda::std::bit_width(uint64_t(length - 1)); }

}  // namespace

cudaError_t Transpose(const Transposition& transposition, cudaStream_t stream) {
  Job job = {transposition};
  job.width_bits =
      std::min(BitsFor(job.width), std::max(kTileBits - BitsFor(job.height), kTileBits / 2));
  const int height_bits = kTileBits - job.width_bits;
  job.tiles_across = ((job.width - 1) >> job.width_bits) + 1;
  job.tiles_down = ((job.height - 1) >> height_bits) + 1;
  const int bytes = ((1 << kTileBits) + (1 << height_bits)) * job.element_bytes;
  const Grid grid(job.matrices * job.tiles_across * job.tiles_down, 1, kThreads, bytes);
  if (job.element_bytes == sizeof(uint16_t)) return grid.Launch(MoveTile<uint16_t>, job, stream);
  return grid.Launch(
      job.element_bytes == sizeof(uint32_t) ? MoveTile<uint32_t> : MoveTile<uint64_t>, job, stream);
}

}  // namespace sortilege::sort
