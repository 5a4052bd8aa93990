// Picks the kernels for the kind of input. They are in kernel.cu.

#include "cuda/sampling/sample.h"

namespace sortilege::sampling {
namespace {

template <Dtype kDtype>
cudaError_t SampleEither(const SampleArguments& arguments, cudaStream_t stream) {
  return arguments.are_logits ? SampleAs<kDtype, true>(arguments, stream)
                              : SampleAs<kDtype, false>(arguments, stream);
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
