// Chooses the tiling for a product, by a model of the GPU. It never measures anything.
#pragma once

#include <vector>

#include "cuda/linear/plan.h"

namespace sortilege::linear {

// The tilings that fill the device in about the fewest rounds. All of them are allowed.
std::vector<Tiling> CandidateTilings(const Problem& problem, const Device& device);

// The candidate that should take the least time.
Tiling ChooseTiling(const Problem& problem, const Device& device);

}  // namespace sortilege::linear
