// Plans a product and launches it.

#include "cuda/linear/linear.h"

#include <map>
#include <tuple>

#include "cuda/common/per_device.h"
#include "cuda/linear/choice.h"
#include "cuda/linear/job.h"

namespace sortilege::linear {
namespace {

// Choosing takes longer than a small product does, so each thread remembers its plans.
cudaError_t PlanFor(const Problem& problem, const Device& device, Plan* plan) {
  constexpr size_t kMaxPlans = 1 << 15;
  thread_local std::map<std::tuple<int, int, int, bool, int, int>, Plan> plans;
  int device_number;
  SORTILEGE_RETURN_IF_ERROR(cudaGetDevice(&device_number));
  if (plans.size() == kMaxPlans) plans.clear();
  const auto [entry, is_new] =
      plans.try_emplace({problem.tokens, problem.features, problem.depth, problem.is_gated,
                         problem.addends, device_number});
  if (is_new) entry->second = LayOut(ChooseTiling(problem, device), problem, device);
  *plan = entry->second;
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
