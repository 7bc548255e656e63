#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "nn/plan/plan.hpp"

namespace lamina {

/// The plans that a network has used most recently. It is safe from many threads.
class PlanCache {
 public:
  /// `make()` gives the plan if it is not here.
  template <class Make>
  [[nodiscard]] std::shared_ptr<const Plan> get(const PlanKey& key, const Make& make) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(plans_, key, [](const auto& plan) { return plan->key; });
    if (found != plans_.end()) {
      std::rotate(found, found + 1, plans_.end());
    } else {
      plans_.push_back(std::make_shared<const Plan>(make()));
      if (plans_.size() > capacity) plans_.erase(plans_.begin());
    }
    return plans_.back();
  }

 private:
  static constexpr std::size_t capacity = 64;

  std::mutex mutex_;
  std::vector<std::shared_ptr<const Plan>> plans_;  ///< the most recently used last
};

}  // namespace lamina
