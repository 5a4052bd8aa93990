// Sorts rows that fit a block, one to a block.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/block_sort.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

template <typename Shape, typename Bits>
__global__ void __launch_bounds__(kThreads) SortRows(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<typename BlockSort<Shape, Bits>::Storage>();
  const int64_t start = int64_t{blockIdx.x} * job.length;
  AwaitPredecessor();
  AdmitSuccessor();

  HeldKeys<Shape> keys(job.length);
  keys.Load(InOrder(static_cast<const Bits*>(job.input) + start));
  keys.template Convert<Bits>(job.order);
  BlockSort<Shape, Bits>(job, storage).SortIntoSlots(keys, 0);
  __syncthreads();
  Bits* output = static_cast<Bits*>(job.output) + start;
#pragma unroll 4
  for (int i = threadIdx.x; i < job.length; i += kThreads) output[i] = storage.slots[i];
}

template <typename Shape, typename Bits>
cudaError_t LaunchRows(const Job& job, cudaStream_t stream) {
  return Launch<SortRows<Shape, Bits>, typename BlockSort<Shape, Bits>::Storage>(job, job.rows,
                                                                                 stream);
}

template <typename Bits>
cudaError_t LaunchRowsOf(const Job& job, cudaStream_t stream) {
  return job.size == Size::kSmall ? LaunchRows<Small, Bits>(job, stream)
                                  : LaunchRows<Medium, Bits>(job, stream);
}

}  // namespace

cudaError_t LaunchOneBlock(const Job& job, cudaStream_t stream) {
  return ElementBytes(job.dtype) == sizeof(uint16_t) ? LaunchRowsOf<uint16_t>(job, stream)
                                                     : LaunchRowsOf<uint32_t>(job, stream);
}

}  // namespace sortilege::sort
