#pragma once

// Writes ONNX graphs as other exporters do.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <lamina/converters.hpp>
#include <lamina/network.hpp>
#include "converters/onnx/file.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {

using converters::Attributes;
using converters::Sizes;

/// Each node's first output has the node's name, and the last is the graph's output.
class Foreign {
 public:
  /// The input is "x", with a batch size of 1.
  explicit Foreign(Sizes example, Index opset = 13);
  Foreign(const converters::Port& input, Index opset) : file_{.opset = opset, .inputs = {input}} {}

  /// Further outputs are named "NAME.1" and so on.
  Foreign& node(const std::string& op, const std::string& name, std::vector<std::string> inputs,
                Attributes attributes = {}, Index outputs = 1);
  /// Puts nodes inside the last one, which is a Loop.
  void set_body(std::vector<converters::Node> body) { file_.nodes.back().body = std::move(body); }
  Foreign& tensor(const std::string& name, Tensor values);
  Foreign& floats(const std::string& name, const Shape& shape, const std::vector<float>& values) {
    return tensor(name, Tensor(shape, values));
  }
  Foreign& integers(const std::string& name, const Shape& shape, const Sizes& values) {
    return tensor(name, Tensor(shape, values));
  }

  // These choose a name themselves, and return it.
  std::string op(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {},
                 Index outputs = 1);
  std::string constant(Tensor values);
  std::string list(const Sizes& values) { return constant(converters::list_of(values)); }
  std::string integer(Index value) { return constant(Tensor({}, Sizes{value})); }
  std::string scalar(float value) { return constant(Tensor({}, std::vector{value})); }
  std::string transpose(const std::string& x, const Sizes& order) {
    return op("Transpose", {x}, {{"perm", order}});
  }
  std::string pick(const std::string& x, Index axis, Index index) {
    return op("Gather", {x, integer(index)}, {{"axis", axis}});
  }

  [[nodiscard]] const converters::OnnxModel& file() const { return file_; }
  [[nodiscard]] Conversion convert(const ImportOptions& options = {}) const;
  [[nodiscard]] std::vector<double> outputs(const std::vector<float>& example) const;
  [[nodiscard]] MultiLayerNetwork model(std::optional<TaskKind> task = {},
                                        const std::optional<Shape>& input = {}) const;
  /// Throws if a model was written all the same.
  [[nodiscard]] std::string refusal(const ImportOptions& options = {}) const;

 private:
  converters::OnnxModel file_;
  TempFolder folder_;
};

/// As in "conv2d global_pool output".
[[nodiscard]] std::string types_of(const NetworkConfig& network);
[[nodiscard]] std::string notices_of(const Conversion& conversion);

/// Values between -0.5 and 0.5 that follow no simple pattern.
[[nodiscard]] Tensor wavy_tensor(const Shape& shape, double phase);

/// One direction of a recurrent layer, as PyTorch multiplies by it: [in, gates * units].
struct Direction {
  Direction(const std::string& cell, Index inputs, Index units, double phase);

  std::string op;
  Tensor of_input;
  Tensor of_state;
  Tensor input_bias;
  Tensor state_bias;
};

/// Spells out each step over `x` of [steps, 1, in], as PyTorch's default exporter does, and returns
/// the states of [1, 1, units] in the order of the steps.
std::vector<std::string> add_unrolled(Foreign& graph, const std::string& x, Index steps,
                                      const Direction& weights, bool is_reversed);

/// Queries, keys and values of [N, 2, T, 2], from `x` of [N, T, 4] and one weight of [4, 12].
std::vector<std::string> add_heads(Foreign& graph, const std::string& x, const Tensor& weight);
/// Hides the later steps of scores, with a mask that the graph computes from their size.
std::string add_causal_mask(Foreign& graph, const std::string& scores);
/// From scores and values to [N, T, 4].
std::string add_weighing(Foreign& graph, const std::string& scores, const std::string& values);

}  // namespace lamina::test
