// Picks the kernels for the kind of input, and the shape of their launch. They are in kernel.cu.

#include <cuda/std/bit>

#include "cuda/common/launch.cuh"
#include "cuda/sampling/sample.h"

namespace sortilege::sampling {
namespace {

bool SurveysEveryRow(const SampleArguments& arguments) {
  const RowParameter& top_p = arguments.parameters[kTopP];
  const bool may_have_top_p = top_p.data || top_p.constant != cuda::std::bit_cast<uint32_t>(1.0f);
  return arguments.logprobs.data || (arguments.order == Order::kJoint && may_have_top_p);
}

int PlanBlocks(const SampleArguments& arguments, int multiprocessors) {
  if (arguments.cluster_blocks != 0) return arguments.cluster_blocks;
  const RowParameter& top_k = arguments.parameters[kTopK];
  const bool knows_k = !top_k.data && top_k.dtype != Dtype::kFloat32;
  const bool has_k = knows_k && top_k.constant > 0 && top_k.constant < arguments.vocabulary;
  const int k = has_k ? top_k.constant : 0;
  const int row_bytes = RowBytes(arguments);
  if (select::SuitsSmallBlocks(arguments.rows, row_bytes, ElementBytes(arguments.dtype), k,
                               multiprocessors)) {
    return kOneSmallBlock;
  }
  return select::PlanClusterBlocks(arguments.rows, row_bytes, arguments.filtered.data,
                                   multiprocessors);
}

template <Dtype kDtype, bool kAreLogits, bool kSurveys>
cudaError_t SampleInBlocks(const SampleArguments& arguments, cudaStream_t stream) {
  using select::kSmallBlock, select::kUsualBlock;
  int multiprocessors;
  SORTILEGE_RETURN_IF_ERROR(CountMultiprocessors(&multiprocessors));
  const int blocks = PlanBlocks(arguments, multiprocessors);
  const bool is_small = blocks == kOneSmallBlock;
  const int most_bytes = is_small ? kSmallBlock.MaxLoneRowBytes() : kUsualBlock.MaxLoneRowBytes();
  const select::Clusters clusters = {arguments.rows, is_small ? 1 : blocks, multiprocessors,
                                     RowBytes(arguments) > most_bytes};
  const auto sample = is_small ? SampleAs<kDtype, kAreLogits, kSurveys, kSmallBlock.threads>
                               : SampleAs<kDtype, kAreLogits, kSurveys, kUsualBlock.threads>;
  return sample(arguments, clusters, stream);
}

template <Dtype kDtype, bool kAreLogits>
cudaError_t SampleKind(const SampleArguments& arguments, cudaStream_t stream) {
  return SurveysEveryRow(arguments) ? SampleInBlocks<kDtype, kAreLogits, true>(arguments, stream)
                                    : SampleInBlocks<kDtype, kAreLogits, false>(arguments, stream);
}

template <Dtype kDtype>
cudaError_t SampleEither(const SampleArguments& arguments, cudaStream_t stream) {
  return arguments.are_logits ? SampleKind<kDtype, true>(arguments, stream)
                              : SampleKind<kDtype, false>(arguments, stream);
}

}  // namespace

cudaError_t Sample(const SampleArguments& arguments, cudaStream_t stream) {
  if (arguments.rows == 0) return cudaSuccess;
  switch (arguments.dtype) {
    case Dtype::kFloat32:
      return SampleEither<Dtype::kFloat32>(arguments, stream);
    case Dtype::kFloat16:
      return SampleEither<Dtype::kFloat16>(arguments, stream);
    case Dtype::kBfloat16:
      return SampleEither<Dtype::kBfloat16>(arguments, stream);
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace sortilege::sampling
