// Plans a product and launches it.

#include "cuda/linear/linear.h"

#include <cstddef>

#include "cuda/common/per_device.h"
#include "cuda/linear/job.h"
#include "cuda/linear/plan_cache.h"

namespace sortilege::linear {
namespace {

cudaError_t PlanFor(const Problem& problem, const Device& device, Plan* plan) {
  constexpr size_t kMaxPlans = 1 << 15;
  thread_local PlanCache plans(kMaxPlans);
  int device_number;
  SORTILEGE_RETURN_IF_ERROR(cudaGetDevice(&device_number));
  *plan = plans.Get(problem, device, device_number);
  return cudaSuccess;
}

template <Dtype kDtype>
cudaError_t LinearAs(const LinearArguments& arguments, cudaStream_t stream) {
  static PerDevice<Device> devices;
  Device device;
  SORTILEGE_RETURN_IF_ERROR(devices.Get(PrepareDevice<kDtype>, &device));

  const Problem problem = {arguments.tokens, arguments.features, arguments.depth,
                           arguments.gate != Gate::kNone,
                           bool(arguments.bias.data) + bool(arguments.residual.data)};
  Plan plan;
  if (arguments.tiling) {
    if (!IsAllowed(*arguments.tiling, problem, device)) return cudaErrorInvalidValue;
    plan = LayOut(*arguments.tiling, problem, device);
  } else {
    SORTILEGE_RETURN_IF_ERROR(PlanFor(problem, device, &plan));
  }
  Job job;
  SORTILEGE_RETURN_IF_ERROR(MakeJob(arguments, plan, &job));
  return Launch<kDtype>(job, stream);
}

}  // namespace

cudaError_t Linear(const LinearArguments& arguments, cudaStream_t stream) {
  switch (arguments.dtype) {
    case Dtype::kFloat16:
      return LinearAs<Dtype::kFloat16>(arguments, stream);
    case Dtype::kBfloat16:
      return LinearAs<Dtype::kBfloat16>(arguments, stream);
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace sortilege::linear
