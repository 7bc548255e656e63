#pragma once

// LEGACY: <lamina/task.hpp> replaces all of this.

#include <lamina/layers/output.hpp>
#include <lamina/network.hpp>
#include "data/preprocessing.hpp"

namespace lamina {

/// Of a config that has been checked.
[[nodiscard]] inline const Output& output_layer(const NetworkConfig& config) {
  return *config.layers.back().config.get_if<Output>();
}

/// One sigmoid output tells two classes apart: it is the probability of the second.
[[nodiscard]] inline bool is_single_sigmoid(const Output& output) {
  return output.loss == Loss::binary_cross_entropy && output.n_out == 1;
}

[[nodiscard]] inline Index class_count(const Output& output) {
  return is_single_sigmoid(output) ? 2 : output.n_out;
}

/// `mse` is regression, unless several outputs are trained on class ids.
[[nodiscard]] inline bool is_regression(const Output& output, TensorView labels) {
  return output.loss == Loss::mse && labels.size() == labels.shape()[0] * output.n_out;
}

[[nodiscard]] const Preprocessing& preprocessing_of(const MultiLayerNetwork& network);
/// Throws InputError if it does not fit the network's input.
void set_preprocessing(MultiLayerNetwork& network, Preprocessing preprocessing);

}  // namespace lamina
