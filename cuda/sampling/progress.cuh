// How far the wide route has got with a row's filters.
#pragma once

#include <cstdint>

#include "cuda/common/warp_variable.cuh"
#include "cuda/sampling/formats.cuh"
#include "cuda/sampling/groups.cuh"

namespace sortilege::sampling {

// Each warp keeps its own copy in shared memory, since a survey needs all the registers.
struct Progress {
  WarpVariable<Key> pool;        // The round draws from the keys from here up.
  WarpVariable<Key> floor;       // No key below it is kept.
  WarpVariable<Key> least_sure;  // In a job that describes, every key from here up is.
  WarpVariable<Mass> goal;       // In such a job, that of top-p or else kNoGoal.
  WarpVariable<float> measured;  // The weight that top-p measures.

  // The window of nucleus.cuh: its least weight, and whether this block has listed its keys.
  WarpVariable<float> window_weight;
  WarpVariable<int> is_shortlisted;

  // The pool's Totals.
  WarpVariable<int> inbox;
  WarpVariable<uint32_t> top;
  WarpVariable<float> weight;

  WarpVariable<uint32_t> round;
  WarpVariable<int> draw;  // The round's first that is not known to be dropped.
};

}  // namespace sortilege::sampling
