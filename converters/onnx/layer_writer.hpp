#pragma once

#include <string>
#include <utility>
#include <vector>

#include "converters/draft.hpp"
#include "converters/onnx/file.hpp"

namespace lamina::converters {

using Names = std::vector<std::string>;

/// As in "stem.weight", which is its name in a model file too.
[[nodiscard]] std::string tensor_name(const Layer& layer, const ParameterSpec& spec);

/// Adds the nodes of one layer to a graph. Its functions take and return the names of values.
class LayerWriter {
 public:
  LayerWriter(const Layer& layer, Names inputs, OnnxModel& model, UniqueNames& names)
      : layer_(layer), inputs_(std::move(inputs)), model_(model), names_(names) {}

  [[nodiscard]] const Layer& layer() const { return layer_; }
  [[nodiscard]] const Names& inputs() const { return inputs_; }
  [[nodiscard]] const std::string& input() const { return inputs_.front(); }
  /// `x`, and then the layer's parameters in their order.
  [[nodiscard]] Names with_parameters(const std::string& x) const;
  [[nodiscard]] std::string parameter(std::string_view name) const {
    return tensor_name(layer_, layer_.parameter(name));
  }

  /// The node's outputs before `output` are left out.
  std::string node(const std::string& op, Names inputs, Attributes attributes = {},
                   std::size_t output = 0);
  std::string transpose(const std::string& x, Sizes order) {
    return node("Transpose", {x}, {{"perm", std::move(order)}});
  }
  /// An operator of `x` and a parameter that has one value for each channel.
  std::string by_channel(const std::string& op, const std::string& x, std::string_view name);
  /// Gives `x` the shape of the layer's input, whose number of steps may be free.
  std::string like_input(const std::string& x) {
    return node("Reshape", {x, node("Shape", {input()})});
  }
  std::string constant(Tensor values);
  std::string scalar(double value);
  std::string integer(Index value) { return constant(Tensor(TensorView({}, &value))); }
  std::string list(const Sizes& values) { return constant(list_of(values)); }

 private:
  const Layer& layer_;
  Names inputs_;
  OnnxModel& model_;
  UniqueNames& names_;
};

/// Applies the layer's activation to `x`. It is in layers/activation.cpp.
[[nodiscard]] std::string write_activation(LayerWriter& writer, const std::string& x);

}  // namespace lamina::converters
