// Sorts rows that fit a block, or parts of rows that do, one to a block.

#include "cuda/common/cluster.cuh"
#include "cuda/sort/block_sort.cuh"
#include "cuda/sort/job.cuh"

namespace sortilege::sort {
namespace {

// With no gather beside the sort, even two medium blocks fit a multiprocessor.
constexpr int ResidentBlocks(int slots) { return slots < Large::kSlots ? 2 : 1; }

// Memory would idle during the sort, so it fetches for the block that is to take this one's place.
template <typename Shape, typename Bits>
__device__ void PrefetchForSuccessor(const Job& job) {
  const uint32_t block = blockIdx.x + ResidentBlocks(Shape::kSlots) * job.multiprocessors;
  if (threadIdx.x != 0 || block >= gridDim.x) return;
  const auto [start, count] = PartsAt(job, block, 1);
  const Bits* first = static_cast<const Bits*>(job.input) + start;
  PrefetchIntoL2(first, first + count);
}

template <typename Shape, typename Bits>
__global__ void __launch_bounds__(kThreads, ResidentBlocks(Shape::kSlots))
    SortRows(const __grid_constant__ Job job) {
  auto& storage = DynamicShared<typename BlockSort<Shape, Bits>::Storage>();
  const Parts part = PartsAt(job, blockIdx.x, 1);
  AwaitPredecessor();
  AdmitSuccessor();

  HeldKeys<Shape> keys(Held(part.count));
  keys.Load(InOrder(static_cast<const Bits*>(job.input) + part.start));
  keys.template Convert<Bits>(job.order);
  PrefetchForSuccessor<Shape, Bits>(job);
  BlockSort<Shape, Bits>(job, storage).SortIntoSlots(keys, 0);
  __syncthreads();

  // The part is found again, since the sort leaves no registers to keep it in.
  const auto [start, count] = PartsAt(job, Afresh(blockIdx.x), 1);
  Bits* output = static_cast<Bits*>(job.output) + start;
#pragma unroll 4
  for (int i = threadIdx.x; i < count; i += kThreads) output[i] = storage.slots[i];
}

template <typename Shape, typename Bits>
cudaError_t LaunchRows(const Job& job, cudaStream_t stream) {
  return Launch<SortRows<Shape, Bits>, typename BlockSort<Shape, Bits>::Storage>(
      job, job.rows * job.row_parts, stream);
}

template <typename Bits>
cudaError_t LaunchRowsOf(const Job& job, cudaStream_t stream) {
  if (job.size == Size::kLarge) return LaunchRows<Large, Bits>(job, stream);
  return job.size == Size::kSmall ? LaunchRows<Small, Bits>(job, stream)
                                  : LaunchRows<Medium, Bits>(job, stream);
}

}  // namespace

cudaError_t LaunchOneBlock(const Job& job, cudaStream_t stream) {
  return ElementBytes(job.dtype) == sizeof(uint16_t) ? LaunchRowsOf<uint16_t>(job, stream)
                                                     : LaunchRowsOf<uint32_t>(job, stream);
}

}  // namespace sortilege::sort
