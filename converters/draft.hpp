#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "converters/findings.hpp"
#include "layers/contract/layer.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::converters {

/// Counts the weights that a file asks for, before they are allocated.
class WeightBudget {
 public:
  /// Throws InputError past the limit.
  void spend(const Shape& shape, DType dtype);

 private:
  std::size_t bytes_ = 0;
};

/// A single value is repeated, and any other list stays as it is. Throws InputError past the limit.
[[nodiscard]] std::vector<double> for_each_channel(std::vector<double> values, Index channels);

class UniqueNames {
 public:
  /// `wanted`, with a number after it if it is taken.
  std::string claim(const std::string& wanted);

 private:
  std::map<std::string, Index> uses_;
};

/// y = (x - centre) * scale + shift. Each list has one value, or one for each channel.
struct FixedScaling {
  std::vector<double> centre{0};
  std::vector<double> scale{1};
  std::vector<double> shift{0};
};

/// A model that grows by a layer at a time, so that an importer knows every shape as it goes.
/// Layers are given by index, or as `network_input`. Faults throw InputError.
class Draft {
 public:
  Draft(const Shape& input, DType dtype);

  /// `name` is changed as far as is needed to make it plain and unique.
  Index add(std::string_view name, const LayerConfig& settings, const std::vector<Index>& inputs);
  /// A frozen batch norm.
  Index add_scaling(std::string_view name, Index input, const FixedScaling& scaling);
  /// A layer with the inputs and the parameters of another, and a name that ends in `suffix`.
  Index add_copy(Index original, std::string_view suffix, const LayerConfig& settings);
  /// Has only a shape. It lets an import that has failed go on to find the other faults.
  Index add_stand_in(const Shape& shape);
  /// The new settings must keep the layer's output shape.
  void change(Index layer, const LayerConfig& settings);
  void set(Index layer, std::string_view parameter, Tensor values);
  /// For a parameter whose last axis is the channels.
  void rescale(Index layer, std::string_view parameter, const FixedScaling& scaling);
  void freeze(Index layer) { model_.network.layers[layer].wiring.frozen = true; }

  template <LayerSettings... Types>
  [[nodiscard]] bool is(Index index) const {
    return index != network_input && ((layers_[index].config.type() == Types::type) || ...);
  }
  [[nodiscard]] std::string name_of(Index index) const {
    return index == network_input ? "input" : layers_[index].name;
  }
  [[nodiscard]] const Tensor& tensor(Index layer, std::string_view parameter) const;
  [[nodiscard]] const Layer& layer(Index index) const { return layers_[index]; }
  [[nodiscard]] const Shape& shape_of(Index index) const {
    return index == network_input ? model_.network.input : layers_[index].output_shape;
  }
  [[nodiscard]] Index last() const { return std::ssize(layers_) - 1; }
  [[nodiscard]] Model& model() { return model_; }
  [[nodiscard]] const Model& model() const { return model_; }

  /// Leaves out the layers that `output` does not depend on. Those that are left with copies of one
  /// tensor get a notice.
  [[nodiscard]] Model finish(Index output, Findings& findings) &&;

 private:
  Model model_;
  std::vector<Layer> layers_;
  /// For each copy, the layer that all its fellows started from.
  std::map<Index, Index> originals_;
  UniqueNames names_;
  WeightBudget budget_;
};

[[nodiscard]] std::vector<double> numbers_of(TensorView tensor);
/// `shape` has as many values as the tensor.
[[nodiscard]] inline Tensor reshaped(TensorView tensor, const Shape& shape) {
  return Tensor(TensorView(shape, tensor.dtype(), tensor.bytes().data()));
}

}  // namespace lamina::converters
