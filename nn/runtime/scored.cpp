#include "nn/runtime/scored.hpp"

#include <algorithm>

#include "nn/runtime/engine.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {

void Scored::score(Engine& engine, const BatchView& batch) {
  const Graph& graph = engine.graph();
  outputs.resize(engine.output_shape(batch.features), graph.dtype());
  labels = Tensor(batch.labels.value());
  mean_loss = engine.infer({.batch = batch, .output = outputs.bytes().data()});
  lengths.clear();
  if (const auto& map = graph.layers().back().output_steps; map && batch.lengths) {
    read_lengths(graph, batch, lengths);
    std::ranges::transform(lengths, lengths.begin(), *map);
  }
}

}  // namespace lamina
