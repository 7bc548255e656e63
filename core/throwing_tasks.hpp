#pragma once

#include <atomic>
#include <exception>
#include <utility>

#include "core/threads.hpp"

namespace lamina {

/// As `parallel_for`, for a `body(task, has_failed)` that may throw. No task starts after that, a
/// long one can look at the flag, and the first exception is thrown on.
template <class Body>
void run_throwing_tasks(int threads, Index tasks, const Body& body) {
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  parallel_for(threads, tasks, Denormals::keep, [&](Index task, int /*worker*/) {
    if (has_failed) return;
    try {
      body(task, std::as_const(has_failed));
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lamina
