#pragma once

// What the probes ask: a layer, its input, and a claim about it.

#include <string>
#include <vector>

#include <lamina/lamina.hpp>

namespace lamina::test {

enum class Features { uniform, negative, ties, corners, one_nan };

struct Question {
  std::string name;
  std::string claim;
  LayerConfig layer;
  Features features = Features::uniform;
  Shape input{3, 6, 5};
  Index batch = 2;
  /// What the layer reads, if not the features alone. It may name the `branch`.
  std::vector<std::string> inputs{};
  Updater updater{};
  /// Whether a sum with the `branch` and a ReLU follow the layer.
  bool is_residual = false;
  /// One for each example, if they are sequences. The network then ends in a `loss` layer.
  std::vector<Index> lengths{};
  Index truncated_backprop = 0;
};

[[nodiscard]] std::vector<Question> questions();
[[nodiscard]] NetworkConfig network_for(const Question& question, DType dtype);
/// Makes a feature of that kind from a uniform number in [-1, 1).
[[nodiscard]] double feature(Features kind, double uniform, Index position);

}  // namespace lamina::test
