#pragma once

// The state of an import, and what its operators share.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/error.hpp>
#include "converters/draft.hpp"
#include "converters/findings.hpp"
#include "converters/onnx/constants.hpp"

namespace lamina::converters {

/// What a Pad node adds to an image. It waits for a window to take it as its own padding.
struct Border {
  /// Top, left, bottom, right.
  Sizes cells;
  double value = 0;
};

/// A value that depends on the network's input.
struct Flow {
  /// The layer that gives its numbers.
  Index layer = network_input;
  /// One example as the graph sees it. Reshaping adds no layer, so the layer's shape may differ.
  Shape shape{};
  /// Whether other nodes read the layer too, so that it must stay as it is.
  bool is_shared = false;
  std::optional<Border> border{};
};

/// Thrown for a node whose input comes from one that was refused.
class InputRefused : public Error {
 public:
  InputRefused() : Error("an earlier node was refused") {}
};

/// A refusal of a node whose output shape is known, so that the nodes after it can be checked.
class ShapedRefusal : public InputError {
 public:
  ShapedRefusal(const std::string& message, const Shape& output)
      : InputError(message), output_(output) {}
  [[nodiscard]] const Shape& output() const { return output_; }

 private:
  Shape output_;
};

/// Faults throw InputError.
struct Translation {
  Draft draft;
  Constants constants;
  Findings& findings;
  Index opset = 0;
  /// The batch size in the file, or `free_size`.
  Index batch = free_size;
  std::map<std::string, Flow, std::less<>> flows{};
  std::set<std::string, std::less<>> refused{};
  std::set<const Tensor*> weights{};
  /// The nodes that the file has in training mode.
  std::vector<const Node*> training_nodes{};

  /// Input i of the node, which must have no border.
  [[nodiscard]] Flow flow(const Node& node, std::size_t i = 0) const;
  [[nodiscard]] Flow flow_with_border(const Node& node, std::size_t i = 0) const;
  /// Input i of the node, as floating-point values.
  [[nodiscard]] const Tensor& parameter(const Node& node, std::size_t i) const;
  /// As `parameter`, with a notice if another layer has it too.
  [[nodiscard]] const Tensor& weight(const Node& node);
  /// A number that old opsets give as an attribute, and new ones as an input.
  [[nodiscard]] double setting(const Node& node, std::string_view attribute, std::size_t input,
                               float fallback) const;
  /// Throws InputRefused if an input from `first` on comes from a node that was refused.
  void require_inputs(const Node& node, std::size_t first) const;

  /// The flow's layer, which must have the same channels as the flow.
  [[nodiscard]] Index by_channel(const Flow& flow);
  /// The flow's layer, which must give the same image as the flow.
  [[nodiscard]] Index image(const Flow& flow);
  /// Adds a layer that is named after the node or its weight.
  Flow add(const Node& node, const LayerConfig& settings, const std::vector<Index>& inputs);
  /// As `add`, for a layer that keeps the shape of its one input.
  Flow add_alike(const Node& node, const LayerConfig& settings, const Flow& input);

  void notice_half_precision();
  void notice_training_nodes();
  /// Before opset 7, a node is in training mode unless its `is_test` says otherwise.
  [[nodiscard]] bool trains_by_default(const Node& node) const;
};

/// As in `node "drop1" (Dropout)`.
[[nodiscard]] std::string place_of(const Node& node);

/// Throws InputError with `reason`, unless the condition holds.
void require(bool condition, std::string_view reason);

}  // namespace lamina::converters
