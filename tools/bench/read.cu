#include "tools/bench/read.h"

namespace sortilege::bench {
namespace {

constexpr int kThreads = 256;
constexpr int kVectorsPerThread = 4;
constexpr int kBlockVectors = kThreads * kVectorsPerThread;

__global__ void ReadKernel(const uint4* vectors, int64_t count, uint32_t* sink) {
  const int64_t first = int64_t{blockIdx.x} * kBlockVectors + threadIdx.x;
  uint4 loaded[kVectorsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kVectorsPerThread; ++i) {
    if (first + i * kThreads < count) loaded[i] = vectors[first + i * kThreads];
  }
  uint32_t digest = 0;
#pragma unroll
  for (const uint4& vector : loaded) digest ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  // Next to never true, but the compiler has to keep the loads to find out.
  if (digest == UINT32_MAX) *sink = digest;
}

}  // namespace

cudaError_t Read(const void* data, int64_t bytes, uint32_t* sink, cudaStream_t stream) {
  const int64_t count = bytes / sizeof(uint4);
  ReadKernel<<<count / kBlockVectors + 1, kThreads, 0, stream>>>(static_cast<const uint4*>(data),
                                                                 count, sink);
  return cudaGetLastError();
}

}  // namespace sortilege::bench
