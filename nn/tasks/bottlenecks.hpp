#pragma once

#include <algorithm>
#include <vector>

#include "nn/plan/graph.hpp"

namespace lamina {

/// For each layer, whether its output is all that the later layers read of those up to it. The
/// network can be cut in two there.
[[nodiscard]] inline std::vector<bool> bottlenecks_of(const Graph& graph) {
  std::vector<bool> is_bottleneck(graph.layers().size());
  Index earliest_read = std::ssize(graph.layers());
  for (Index i = std::ssize(graph.layers()); i-- > 0;) {
    is_bottleneck[i] = earliest_read >= i;
    earliest_read = std::min(earliest_read, std::ranges::min(graph.layers()[i].inputs));
  }
  return is_bottleneck;
}

}  // namespace lamina
