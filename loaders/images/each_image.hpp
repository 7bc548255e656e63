#pragma once

#include <string>
#include <vector>

#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "core/throwing_tasks.hpp"

namespace lamina {

/// Calls `body(i)` for each of `count` images, in parallel. Returns for each the message of the
/// InputError that it threw, or nothing. Any other exception is thrown on.
template <class Body>
[[nodiscard]] std::vector<std::string> for_each_image(int threads, Index count, const Body& body) {
  std::vector<std::string> problems(count);
  run_throwing_tasks(threads, count, [&](Index i, const auto& /*has_failed*/) {
    allow_interruption();
    try {
      body(i);
    } catch (const InputError& error) {
      problems[i] = error.what();
    }
  });
  return problems;
}

/// For images that must all succeed.
inline void throw_first(const std::vector<std::string>& problems) {
  for (const std::string& problem : problems) {
    if (!problem.empty()) throw InputError(problem);
  }
}

}  // namespace lamina
