#pragma once

#include <lamina/network.hpp>

namespace lamina {

/// Sees what an evaluation counts, a part at a time and in order.
class OutputWatcher {
 public:
  virtual ~OutputWatcher() = default;

  /// An exception ends the evaluation.
  virtual void see(TensorView outputs, TensorView labels) = 0;
};

/// As `MultiLayerNetwork::evaluate`. The watcher may be null.
[[nodiscard]] Evaluation evaluate_watched(const MultiLayerNetwork& network, DataSetIterator& data,
                                          OutputWatcher* watcher);

}  // namespace lamina
