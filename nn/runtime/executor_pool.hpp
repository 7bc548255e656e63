#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "nn/runtime/executor.hpp"

namespace lamina {

/// An executor for each thread that predicts at the same time.
class ExecutorPool {
 public:
  using Executors = std::deque<Executor>;

  explicit ExecutorPool(WorkspaceMode mode) : mode_(mode) {}

  /// Lends `use` at least `count` executors, which are in the same order in each loan. It is safe
  /// from many threads.
  template <class Use>
  void lend(Index count, const Use& use) {
    std::unique_ptr<Executors> executors = take();
    while (std::ssize(*executors) < count) executors->emplace_back(mode_);
    use(*executors);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(executors));
  }

  /// As `Executor::run`.
  double run(const Plan& plan, const Parameters& parameters, Index iteration, const Pass& pass) {
    double loss = 0;
    lend(1, [&](Executors& lent) { loss = lent.front().run(plan, parameters, iteration, pass); });
    return loss;
  }

  /// What the next pass would find there already.
  [[nodiscard]] std::size_t bytes_at_hand(const Device& device) const {
    const std::scoped_lock lock(mutex_);
    return idle_.empty() ? 0 : idle_.back()->front().workspace().bytes_on(device);
  }

  /// Not while any pass runs.
  void release_memory() { idle_.clear(); }

 private:
  std::unique_ptr<Executors> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Executors>();
    std::unique_ptr<Executors> executors = std::move(idle_.back());
    idle_.pop_back();
    return executors;
  }

  WorkspaceMode mode_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Executors>> idle_;
};

}  // namespace lamina
