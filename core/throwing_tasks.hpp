#pragma once

#include <atomic>
#include <exception>
#include <utility>
#include <vector>

#include "core/threads.hpp"

namespace lamina {

/// As `parallel_for`, for a `body(task, has_failed)` that may throw. No task starts after that, a
/// long one can look at the flag, and one of the exceptions is thrown on.
template <class Body>
void run_throwing_tasks(int threads, Index tasks, const Body& body) {
  std::vector<std::exception_ptr> failures(threads);
  std::atomic<bool> has_failed = false;
  parallel_for(threads, tasks, Denormals::keep, [&](Index task, int worker) {
    if (has_failed) return;
    try {
      body(task, std::as_const(has_failed));
    } catch (...) {
      failures[worker] = std::current_exception();
      has_failed = true;
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace lamina
