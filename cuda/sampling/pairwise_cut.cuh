// Finds what top-p keeps of a tiny row. Each thread takes a token, and adds up the masses of those
// that are ahead of it. That takes less time than clearing and searching a histogram.
#pragma once

#include "cuda/sampling/job.cuh"

namespace sortilege::sampling {

template <typename Row>
class PairwiseCut {
 public:
  struct alignas(16) Token {
    Key key;
    Mass mass;
  };

  struct Storage {
    Token tokens[select::kThreads];
    KeptSet kept;
  };

  // Tiny rows get small blocks, so the other kernels leave this code out.
  __device__ static bool Suits(const Row& row) {
    return select::kIsSmallBlock && row.length() <= select::kThreads;
  }

  // For the whole block. Among the keys from `floor` up.
  __device__ __forceinline__ static KeptSet Find(Job<Row>& job, Key floor, Mass goal,
                                                 const typename Job<Row>::Weigher& weigher,
                                                 Storage& storage) {
    // Weigh the tokens. If together they fall short of the goal, they are all kept.
    const Row& row = job.row;
    const int index = Afresh(threadIdx.x);
    const Key key = index < row.length() ? row.KeyOf(row.LevelAt(index), index) : 0;
    const Mass mass = key >= floor ? MassOf(job.WeightOf(key, weigher)) : 0;
    storage.tokens[index] = {key, mass};
    const Mass total = job.OverCluster(mass, Sum());
    if (Uniform(total < goal)) return {floor, total};

    // The last kept token is the one whose own mass meets the goal.
    job.Report(Detour::kPairwiseCut);
    Mass ahead = 0;
    if (job.warp * kWarpLanes < row.length()) {
#pragma unroll 4
      for (int i = 0; i < row.length(); ++i) {
        const Token other = storage.tokens[i];
        if (other.key > key) ahead += other.mass;
      }
    }
    if (ahead < goal && goal <= ahead + mass) storage.kept = {key, ahead + mass};
    __syncthreads();
    return storage.kept;
  }
};

}  // namespace sortilege::sampling
