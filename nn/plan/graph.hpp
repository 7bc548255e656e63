#pragma once

#include <span>
#include <vector>

#include <lamina/network_config.hpp>
#include "layers/contract/layer.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina {

/// A chain of layers outside any network, for tests and benchmarks. It needs no loss.
struct Fragment {
  std::vector<LayerConfig> chain;
  /// The shape of one example of each input. The first layer reads them all.
  std::vector<Shape> inputs;
  DType dtype = DType::float32;
  std::uint64_t seed = 0;
  bool is_frozen = false;
};

/// A config that has been checked, with its layers wired together and their shapes inferred.
class Graph {
 public:
  /// Throws an InputError that gives the JSON path of the fault.
  explicit Graph(NetworkConfig config);
  /// Throws InputError if the shapes do not suit the layers. It does not check the bounds of their
  /// settings, which reading them from JSON does.
  [[nodiscard]] static Graph of(const Fragment& fragment);

  [[nodiscard]] const NetworkConfig& config() const { return config_; }
  [[nodiscard]] DType dtype() const { return config_.dtype; }
  [[nodiscard]] const Shape& input() const { return config_.input; }
  /// Only a fragment has more than one. Among a layer's inputs, the i-th is `network_input - i`.
  [[nodiscard]] std::span<const Shape> inputs() const { return inputs_; }
  /// Each reads only earlier ones. In a network, the last has the loss.
  [[nodiscard]] std::span<const Layer> layers() const { return layers_; }
  /// Of one example.
  [[nodiscard]] const Shape& output() const { return layers_.back().output_shape; }
  /// As far as the loss settles it.
  [[nodiscard]] Task task() const { return task_of(layers_.back()); }
  /// How many inputs of other layers this layer's output is.
  [[nodiscard]] Index readers_of(Index layer) const { return readers_[layer]; }
  /// Throws an InputError that gives the nearest name.
  [[nodiscard]] const Layer& layer_named(std::string_view name) const;

  /// The T of an input that is a sequence or ids, and 0 for any other.
  [[nodiscard]] Index steps() const;
  /// The ids of the input are below it. It is 0 if the input holds values.
  [[nodiscard]] Index vocabulary() const { return vocabulary_; }
  /// The first layer that reads a sequence and reaches at least so far. Null if there is none.
  [[nodiscard]] const Layer* first_reaching(StepReach reach) const;
  /// The same layers and parameters, for an input of that many steps, which must suit them all.
  [[nodiscard]] Graph at_steps(Index steps) const;
  /// Throws an InputError, which names the layer that stands in the way, unless a state can stand
  /// for the earlier steps.
  void require_causal() const;

  /// Throws an InputError that gives the JSON path of the fault.
  void set_learning_rate(const LearningRate& rate);

 private:
  Graph() = default;

  /// Gives a layer whose `inputs` are set its shapes and parameters, and appends it.
  void add(Layer layer);
  [[nodiscard]] std::string name_of_source(Index source) const;
  void follow_steps(Layer& layer) const;
  void note_reader_of_input(const Layer& layer);
  void check_ends() const;
  void check_truncation() const;

  NetworkConfig config_;
  std::vector<Shape> inputs_;
  std::vector<Layer> layers_;
  std::vector<Index> readers_;
  Index vocabulary_ = 0;
};

/// Throws InputError past the limit.
void check_example_size(const Shape& shape);
void check_layer_count(std::size_t count);

/// One example of the layer's output, if the network's input has that many steps.
[[nodiscard]] Shape output_shape_at(const Layer& layer, Index steps);

/// As in `network.layers[2] (conv2d "stem")`.
[[nodiscard]] std::string place_of(const Layer& layer);

}  // namespace lamina
