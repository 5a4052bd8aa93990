// A model of the time that a plan takes.
#pragma once

#include "cuda/linear/plan.h"

namespace sortilege::linear {

// In nanoseconds on an H100 SXM, apart from what all plans have in common.
double EstimatedTime(const Plan& plan, const Problem& problem, const Device& device);

}  // namespace sortilege::linear
