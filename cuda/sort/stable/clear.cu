// Clears scratch. Unlike a memset, a kernel lets the next one start under it.

#include <algorithm>

#include "cuda/sort/stable/job.cuh"

namespace sortilege::sort::stable {
namespace {

struct Clearing : Job {
  Zeros zeros;
};

__global__ void __launch_bounds__(kThreads) Clear(const __grid_constant__ Clearing job) {
  AwaitPredecessor();
  AdmitSuccessor();
  if (IsCalledOff(job)) return;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < job.zeros.bytes / sizeof(uint4);
       i += gridDim.x * kThreads) {
    static_cast<uint4*>(job.zeros.start)[i] = {};
  }
}

}  // namespace

cudaError_t LaunchClear(const Job& job, Zeros zeros, cudaStream_t stream) {
  const int blocks =
      std::min<size_t>(zeros.bytes / (kThreads * sizeof(uint4)) + 1, 2 * job.multiprocessors);
  return Launch<Clear, char>(Clearing{job, zeros}, blocks, stream);
}

}  // namespace sortilege::sort::stable
