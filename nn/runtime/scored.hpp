#pragma once

#include <vector>

#include <lamina/tensor.hpp>

namespace lamina {

class Engine;
struct BatchView;

/// A network's results for some labelled examples.
struct Scored {
  double mean_loss = 0;
  Tensor outputs{};
  Tensor labels{};
  /// The real steps of each example's outputs. It is empty unless those are padded sequences.
  std::vector<Index> lengths{};

  /// Runs a checked batch, and keeps its memory from the last.
  void score(Engine& engine, const BatchView& batch);
};

}  // namespace lamina
