#pragma once

#include <lamina/task.hpp>
#include "core/layout.hpp"

namespace lamina {

/// Whether there are outputs for each pixel or step. A sequence may have more steps than the
/// network's input, so even one counts.
[[nodiscard]] inline bool has_positions(const Task& task) {
  return task.positions() > 1 || is_sequence(task.outputs());
}

}  // namespace lamina
