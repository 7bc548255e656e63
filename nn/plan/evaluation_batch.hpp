#pragma once

#include <algorithm>

#include <lamina/shape.hpp>

namespace lamina {

struct Blueprint;
class MultiLayerNetwork;

/// The fewest examples that whatever reads them should hand over at a time: enough to keep a GPU
/// busy, or 1 on the host.
[[nodiscard]] Index least_batch(const Blueprint& blueprint);
[[nodiscard]] Index least_batch(const MultiLayerNetwork& network);

/// How many examples one process reads at a time for an evaluation.
[[nodiscard]] constexpr Index evaluation_batch(Index values_per_example, Index least) {
  constexpr Index most_values = Index{1} << 21;
  return std::max(std::clamp<Index>(most_values / values_per_example, 1, 1024), least);
}

}  // namespace lamina
