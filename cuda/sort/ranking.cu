// Sorts the values of a lone short row, as ranking.cuh describes.

#include "cuda/sort/job.cuh"
#include "cuda/sort/ranking.cuh"

namespace sortilege::sort {
namespace {

template <typename Bits>
__global__ void __launch_bounds__(kThreads) RankKeys(const __grid_constant__ Job job) {
  AwaitPredecessor();
  AdmitSuccessor();
  Ranker<Bits>::Run(
      job.length, job.order, [&](int place) { return static_cast<const Bits*>(job.input)[place]; },
      [&](uint32_t rank, Bits element, int) { static_cast<Bits*>(job.output)[rank] = element; });
}

template <typename Bits>
cudaError_t LaunchFor(const Job& job, cudaStream_t stream) {
  const int blocks = Ranker<Bits>::Blocks(job.length, job.multiprocessors);
  return Launch<RankKeys<Bits>, typename Ranker<Bits>::Storage>(job, blocks, stream);
}

}  // namespace

cudaError_t LaunchRanking(const Job& job, cudaStream_t stream) {
  return ElementBytes(job.dtype) == sizeof(uint16_t) ? LaunchFor<uint16_t>(job, stream)
                                                     : LaunchFor<uint32_t>(job, stream);
}

}  // namespace sortilege::sort
