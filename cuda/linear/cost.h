// A model of the time that a plan takes.
#pragma once

#include "cuda/linear/plan.h"

namespace sortilege::linear {

// In nanoseconds on an H100 SXM. It needs only a plan's Outline, and only has to rank them.
double EstimatedTime(const Plan& plan, const Device& device);

}  // namespace sortilege::linear
