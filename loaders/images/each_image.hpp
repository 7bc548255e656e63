#pragma once

#include <atomic>
#include <exception>
#include <string>
#include <vector>

#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "core/threads.hpp"

namespace lamina {

/// Calls `body(i)` for each of `count` images, in parallel. Returns for each the message of the
/// InputError that it threw, or nothing. Any other exception is thrown on.
template <class Body>
[[nodiscard]] std::vector<std::string> for_each_image(int threads, Index count, const Body& body) {
  std::vector<std::string> problems(count);
  std::vector<std::exception_ptr> failures(threads);
  std::atomic<bool> has_failed = false;
  parallel_for(threads, count, Denormals::keep, [&](Index i, int worker) {
    if (has_failed) return;
    try {
      allow_interruption();
      body(i);
    } catch (const InputError& error) {
      problems[i] = error.what();
    } catch (...) {
      failures[worker] = std::current_exception();
      has_failed = true;
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return problems;
}

/// For images that must all succeed.
inline void throw_first(const std::vector<std::string>& problems) {
  for (const std::string& problem : problems) {
    if (!problem.empty()) throw InputError(problem);
  }
}

}  // namespace lamina
