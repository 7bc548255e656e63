#pragma once

// Training the layers after a frozen body by themselves, and then thawing the body.

#include <optional>

#include <lamina/network.hpp>
#include "nn/runtime/batch_view.hpp"

namespace lamina {

class Graph;

/// The last layer whose output training cannot change, and through which alone the later layers
/// see the input. Dropout after the last frozen weights is left to those. Empty if no weights come
/// before such a layer.
[[nodiscard]] std::optional<Index> end_of_frozen_body(const Graph& graph);

/// A network as its frozen body, and a head that is a network of its own. Each step of the head is
/// copied to the whole network, so listeners and files never see the two apart.
class SplitNetwork {
 public:
  /// `whole` must outlive it. On ranks, each makes the call.
  SplitNetwork(MultiLayerNetwork& whole, Index end_of_body);

  /// As in inference, so the body's dropout drops nothing.
  [[nodiscard]] Tensor body_outputs(const BatchView& batch) const;
  /// As `whole.fit`, on batches of those.
  bool fit(DataSetIterator& outputs, const FitOptions& options);
  /// The head with the weights of `model`, which is the whole network or a copy of it.
  [[nodiscard]] const MultiLayerNetwork& head_of(const MultiLayerNetwork& model);
  /// The network's score on such a batch, on this rank alone.
  [[nodiscard]] double score(const DataSet& outputs);
  /// The head's tensors as `model` has them, with the state of the network's updater.
  [[nodiscard]] NamedTensors trained_tensors(const MultiLayerNetwork& model) const;

  // For the training loop.
  void start_epoch();
  [[nodiscard]] std::optional<IterationReport> try_step(const BatchView& outputs);

 private:
  MultiLayerNetwork& whole_;
  Index end_of_body_;
  MultiLayerNetwork head_;
};

/// Without `frozen_through`, and with that learning rate. A layer's own `frozen` stays.
[[nodiscard]] NetworkConfig unfrozen(NetworkConfig config, const LearningRate& rate);

/// Makes it so. The updater starts afresh, and its schedule counts from here. On ranks, each makes
/// the call.
void unfreeze(MultiLayerNetwork& network, const LearningRate& rate);

}  // namespace lamina
