#pragma once

#include <algorithm>

#include <lamina/shape.hpp>

namespace lamina {

/// How many examples one process reads at a time for an evaluation.
[[nodiscard]] constexpr Index evaluation_batch(Index values_per_example) {
  constexpr Index most_values = Index{1} << 21;
  return std::clamp<Index>(most_values / values_per_example, 1, 1024);
}

}  // namespace lamina
