#pragma once

// Lets a binding show progress and cancel in the midst of long work, without a callback in the
// signature of every function on the way there.

#include <functional>

#include <lamina/shape.hpp>

namespace lamina {

/// While it lives, its thread calls `hook` at each `allow_interruption`. An exception from the hook
/// ends the work. An empty hook hides that of an outer scope.
class InterruptionScope {
 public:
  using Hook = std::function<void(Index predicted)>;

  explicit InterruptionScope(Hook hook);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

 private:
  Hook hook_;
  const Hook* outer_;
};

/// A long loop calls it where no lock is held, and an exception would leave everything sound.
/// In a parallel region, that takes `run_throwing_tasks`, and only the caller's thread has the
/// hook. `predicted` counts the examples that a network has run since the last call.
void allow_interruption(Index predicted = 0);

}  // namespace lamina
