// Sorts a lone short row with its indices, as cuda/sort/ranking.cuh describes.

#include "cuda/sort/ranking.cuh"
#include "cuda/sort/stable/job.cuh"

namespace sortilege::sort::stable {
namespace {

template <typename Bits>
__global__ void __launch_bounds__(kThreads) RankRow(const __grid_constant__ Job job) {
  const Pair* pairs = job.source.pairs;
  const Elements<Bits> elements(job.source, 0);
  const int64_t step = elements.step * job.strides.input;
  AwaitPredecessor();
  AdmitSuccessor();
  WriteOutput<Bits>(job, 0, [&](auto put) {
    Ranker<Bits>::Run(
        job.length, job.order, [&](int place) { return elements.first[place * step]; },
        [&](uint32_t rank, Bits element, int place) {
          if (rank < job.kept) put(rank, element, pairs ? pairs[place].index : place);
        });
  });
}

}  // namespace

cudaError_t LaunchRanking(const Job& job, cudaStream_t stream) {
  return WithBits(job, [&](auto bits) {
    using Bits = decltype(bits);
    const int blocks = Ranker<Bits>::Blocks(job.length, job.multiprocessors);
    return Launch<RankRow<Bits>, typename Ranker<Bits>::Storage>(job, blocks, stream);
  });
}

}  // namespace sortilege::sort::stable
