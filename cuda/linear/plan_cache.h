// Remembers plans, since choosing one takes longer than a small product does.
#pragma once

#include <cstddef>
#include <map>
#include <tuple>

#include "cuda/linear/choice.h"
#include "cuda/linear/plan.h"

namespace sortilege::linear {

// For one thread. A full cache starts afresh, which bounds its memory.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  size_t size() const { return plans_.size(); }

  Plan Get(const Problem& problem, const Device& device, int device_number) {
    const Key key = {problem.tokens,   problem.features, problem.depth,
                     problem.is_gated, problem.addends,  device_number};
    if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
    const Plan plan = LayOut(ChooseTiling(problem, device), problem, device);
    if (plans_.size() == capacity_) plans_.clear();
    plans_.emplace(key, plan);
    return plan;
  }

 private:
  using Key = std::tuple<int, int, int, bool, int, int>;

  const size_t capacity_;
  std::map<Key, Plan> plans_;
};

}  // namespace sortilege::linear
