// Picks the kernels for the kind of input. They are in kernel.cu.

#include <cuda/std/bit>

#include "cuda/sampling/sample.h"

namespace sortilege::sampling {
namespace {

bool SurveysEveryRow(const SampleArguments& arguments) {
  const RowParameter& top_p = arguments.parameters[kTopP];
  const bool may_have_top_p = top_p.data || top_p.constant != cuda::std::bit_cast<uint32_t>(1.0f);
  return arguments.logprobs.data || (arguments.order == Order::kJoint && may_have_top_p);
}

template <Dtype kDtype, bool kAreLogits>
cudaError_t SampleKind(const SampleArguments& arguments, cudaStream_t stream) {
  return SurveysEveryRow(arguments) ? SampleAs<kDtype, kAreLogits, true>(arguments, stream)
                                    : SampleAs<kDtype, kAreLogits, false>(arguments, stream);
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
