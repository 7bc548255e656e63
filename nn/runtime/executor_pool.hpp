#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "nn/runtime/executor.hpp"

namespace lamina {

/// An executor for each thread that predicts at the same time.
class ExecutorPool {
 public:
  explicit ExecutorPool(WorkspaceMode mode) : mode_(mode) {}

  /// As `Executor::run`, and safe from many threads.
  double run(const Plan& plan, const Parameters& parameters, Index iteration, const Pass& pass) {
    std::unique_ptr<Executor> executor = take();
    const double loss = executor->run(plan, parameters, iteration, pass);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(executor));
    return loss;
  }

  /// What the next pass would find there already.
  [[nodiscard]] std::size_t bytes_at_hand(const Device& device) const {
    const std::scoped_lock lock(mutex_);
    return idle_.empty() ? 0 : idle_.back()->workspace().bytes_on(device);
  }

  /// Not while any pass runs.
  void release_memory() { idle_.clear(); }

 private:
  std::unique_ptr<Executor> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Executor>(mode_);
    std::unique_ptr<Executor> executor = std::move(idle_.back());
    idle_.pop_back();
    return executor;
  }

  WorkspaceMode mode_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace lamina
