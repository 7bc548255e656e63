#pragma once

#include <span>
#include <vector>

#include <lamina/network_config.hpp>
#include "layers/contract/layer.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina {

/// A config that has been checked, with its layers wired together and their shapes inferred.
class Graph {
 public:
  /// Throws an InputError that gives the JSON path of the fault.
  explicit Graph(NetworkConfig config);

  [[nodiscard]] const NetworkConfig& config() const { return config_; }
  [[nodiscard]] DType dtype() const { return config_.dtype; }
  [[nodiscard]] const Shape& input() const { return config_.input; }
  /// Each reads only earlier ones, and the last has the loss.
  [[nodiscard]] std::span<const Layer> layers() const { return layers_; }
  [[nodiscard]] Index classes() const { return layers_.back().output_shape[0]; }  // LEGACY
  /// Of one example.
  [[nodiscard]] const Shape& output() const { return layers_.back().output_shape; }
  /// As far as the loss settles it.
  [[nodiscard]] Task task() const { return task_of(layers_.back()); }
  /// How many inputs of other layers this layer's output is.
  [[nodiscard]] Index readers_of(Index layer) const { return readers_[layer]; }
  /// Throws an InputError that gives the nearest name.
  [[nodiscard]] const Layer& layer_named(std::string_view name) const;

  /// Throws an InputError that gives the JSON path of the fault.
  void set_learning_rate(const LearningRate& rate);

 private:
  void check_ends() const;

  NetworkConfig config_;
  std::vector<Layer> layers_;
  std::vector<Index> readers_;
};

/// Throws InputError past the limit.
void check_example_size(const Shape& shape);
void check_layer_count(std::size_t count);

/// As in `network.layers[2] (conv2d "stem")`.
[[nodiscard]] std::string place_of(const Layer& layer);

}  // namespace lamina
