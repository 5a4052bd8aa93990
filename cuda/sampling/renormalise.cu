// A cluster takes one row. One pass puts each token's weight in its place, and adds them up. Few
// tokens have any after a filter, so the pass that divides is mostly skipped, or served by L2.
//
// Only V decides which thread has a token, and so the order of the sum.

#include "cuda/common/launch.cuh"
#include "cuda/common/packed.cuh"
#include "cuda/common/reduce.cuh"
#include "cuda/sampling/renormalise.h"

namespace sortilege::sampling {
namespace {

constexpr int kThreads = 512;
constexpr int kLoadsAtOnce = 20;
constexpr int kLongRowBlocks = 8;

// Calls visit(element, its value) on each that this thread has.
template <int kBlocks, typename Element, typename Visit>
__device__ void ForEachOwn(Element* row, int length, Visit visit) {
  constexpr int kStride = kBlocks * kThreads;
  for (int first = ClusterRank<kBlocks>() * kThreads + threadIdx.x; first < length;
       first += kLoadsAtOnce * kStride) {
    Element* const own = row + first;
    Element values[kLoadsAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kLoadsAtOnce; ++i) {
      if (i * kStride < length - first) values[i] = own[i * kStride];
    }
#pragma unroll
    for (int i = 0; i < kLoadsAtOnce; ++i) {
      if (i * kStride < length - first) visit(own[i * kStride], float(values[i]));
    }
  }
}

template <typename Element, int kBlocks>
__global__ void __launch_bounds__(kThreads, 2) RenormaliseRow(const FilteredRows filtered) {
  __shared__ typename Exchange<kBlocks>::Storage messages;
  __shared__ Reducer<kThreads / kWarpLanes> reducer;
  const int length = filtered.vocabulary;
  Element* const row =
      static_cast<Element*>(filtered.values) + int64_t{blockIdx.x / kBlocks} * length;
  if (threadIdx.x == 0) messages.Open();
  JoinCluster();
  AwaitPredecessor();

  // Weigh.
  float own_weight = 0;
  ForEachOwn<kBlocks>(row, length, [&](Element& element, float value) {
    const float weight = filtered.are_logarithms ? expf(value) : value <= 0 ? 0 : value;
    element = Element(weight);
    own_weight += weight;
  });
  Exchange<kBlocks> exchange(messages);
  const float total = reducer.OverCluster(exchange, own_weight, Sum(), [] {});
  AdmitSuccessor();

  // Divide. Zeros stay as they are, unless the row has to become NaN.
  const bool has_mass = total > 0;
  if (has_mass && own_weight == 0) return;
  ForEachOwn<kBlocks>(row, length, [&](Element& element, float weight) {
    if (weight != 0 || !has_mass) element = Element(weight / total);
  });
}

template <typename Element>
cudaError_t Launch(const FilteredRows& filtered, cudaStream_t stream) {
  if (filtered.vocabulary <= kLoadsAtOnce * kThreads) {
    return Grid(filtered.rows, 1, kThreads, 0).Launch(RenormaliseRow<Element, 1>, filtered, stream);
  }
  return Grid(filtered.rows, kLongRowBlocks, kThreads, 0)
      .Launch(RenormaliseRow<Element, kLongRowBlocks>, filtered, stream);
}

}  // namespace

cudaError_t Renormalise(const FilteredRows& filtered, cudaStream_t stream) {
  if (filtered.dtype == Dtype::kFloat32) return Launch<float>(filtered, stream);
  return filtered.dtype == Dtype::kFloat16 ? Launch<__half>(filtered, stream)
                                           : Launch<__nv_bfloat16>(filtered, stream);
}

}  // namespace sortilege::sampling
