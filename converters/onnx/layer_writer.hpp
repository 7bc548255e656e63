#pragma once

#include <string>
#include <utility>
#include <vector>

#include "converters/draft.hpp"
#include "converters/onnx/file.hpp"

namespace lamina::converters {

using Names = std::vector<std::string>;
using Attributes = decltype(Node::attributes);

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

  std::string node(const std::string& op, Names inputs, Attributes attributes = {});
  std::string constant(Tensor values);
  std::string scalar(double value);

 private:
  const Layer& layer_;
  Names inputs_;
  OnnxModel& model_;
  UniqueNames& names_;
};

/// Applies the layer's activation to `x`. It is in layers/activation.cpp.
[[nodiscard]] std::string write_activation(LayerWriter& writer, const std::string& x);

}  // namespace lamina::converters
