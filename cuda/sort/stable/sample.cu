// Takes the sample that a sample sort splits a row by. A radix sort then puts it in order.

#include "cuda/sort/stable/job.cuh"

namespace sortilege::sort::stable {
namespace {

__global__ void __launch_bounds__(kThreads) TakeSample(const __grid_constant__ Job job) {
  const int sample = min(blockIdx.x * kThreads + threadIdx.x, job.sample.samples - 1);
  const uint32_t index = SampledIndex(job.sample, job.length, sample);
  const uint32_t* element = static_cast<const uint32_t*>(job.source.elements) + index;
  PrefetchIntoL2(element);
  AwaitPredecessor();
  AdmitSuccessor();
  job.parts.sample.samples[sample] = {*element, index};
}

}  // namespace

cudaError_t LaunchSample(const Job& job, cudaStream_t stream) {
  return Launch<TakeSample, char>(job, DivideUp(job.sample.samples, kThreads), stream);
}

}  // namespace sortilege::sort::stable
