#pragma once

// The state of an import, and what its operators share.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/error.hpp>
#include "converters/draft.hpp"
#include "converters/findings.hpp"
#include "converters/onnx/constants.hpp"
#include "converters/onnx/heads.hpp"
#include "converters/onnx/view.hpp"

namespace lamina::converters {

/// What a Pad node adds to an image or a sequence. It waits for a window to take it as its own
/// padding, and becomes a layer only if none can.
struct Border {
  /// Top, left, bottom, right. A sequence is one row.
  Sizes cells;
  double value = 0;
};

/// A value that depends on the network's input.
struct Flow {
  /// The layer that gives its numbers.
  Index layer = network_input;
  /// Which of them, in what order.
  View view{};
  /// Whether other nodes read the layer too, so that it must stay as it is.
  bool is_shared = false;
  std::optional<Border> border{};
  /// A factor that no layer has applied yet. Attention takes it into its weights.
  double scale = 1;
  /// Whether it is the network's input of ids.
  bool are_ids = false;
  /// If it is set, the view is one of these, and not of the layer.
  std::optional<AttentionScores> scores{};
};

/// Thrown for a node whose input comes from one that was refused.
class InputRefused : public Error {
 public:
  InputRefused() : Error("an earlier node was refused") {}
};

/// A refusal that another reading of the input's axes might avoid.
class AxesRefusal : public InputError {
 public:
  using InputError::InputError;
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

/// Which of a graph's reshapes become layers. The others only change a view.
enum class Reshaping { none, needed, all };

/// Faults throw InputError.
struct Translation {
  Draft draft;
  Constants constants;
  Findings& findings;
  Index opset = 0;
  /// The batch size in the file, or `batch_marker`.
  Index batch = batch_marker;
  /// Whether the network's input may still take the shape that its first reader sees.
  bool may_reshape_input = false;
  bool takes_sequences = false;
  bool has_free_steps = false;
  Reshaping reshaping = Reshaping::needed;
  std::map<std::string, Flow, std::less<>> flows{};
  std::set<std::string, std::less<>> refused{};
  /// With the node that read each first.
  std::map<const Tensor*, const Node*> weights{};
  /// The nodes that the file has in training mode.
  std::vector<const Node*> training_nodes{};
  /// The layers that were made for parts of others, by those and by what they take of them.
  std::map<std::pair<Index, std::string>, Index> derived{};
  /// The attention layers that have no projection after their heads.
  std::map<Index, AttentionHeads> open_attention{};

  /// Input i of the node as it is.
  [[nodiscard]] const Flow& raw(const Node& node, std::size_t i = 0) const;
  /// The same, for an operator that can take any part of anything, but no border.
  [[nodiscard]] const Flow& movable(const Node& node, std::size_t i = 0) const;
  /// The same, as numbers of a layer.
  [[nodiscard]] const Flow& numbers(const Node& node, std::size_t i = 0) const;
  /// Those, `settled` for a layer to read.
  [[nodiscard]] Flow flow(const Node& node, std::size_t i = 0);
  /// As `flow`, where these axes must hold all channels and nothing else.
  [[nodiscard]] Flow by_channel(const Node& node, const Sizes& axes = {1});
  /// As `flow`, for a window: it may have a border, and must be the layer's output as it is. Only a
  /// single position may differ in its number of axes.
  [[nodiscard]] Flow plain(const Node& node, std::size_t i = 0);
  /// As `flow`, as all of a layer that gives that very image.
  [[nodiscard]] Flow image(const Node& node);
  /// An image network takes flat rows too, so the input may as well have its first reader's shape.
  void adopt_input_shape(const Flow& reader);

  /// Input i of the node, as floating-point values.
  [[nodiscard]] const Tensor& parameter(const Node& node, std::size_t i) const;
  /// As `parameter`, with a notice if another layer has it too.
  [[nodiscard]] const Tensor& weight(const Node& node, std::size_t i = 1);
  /// A number that old opsets give as an attribute, and new ones as an input.
  [[nodiscard]] double setting(const Node& node, std::string_view attribute, std::size_t input,
                               float fallback) const;
  /// Throws InputRefused if an input from `first` on comes from a node that was refused.
  void require_inputs(const Node& node, std::size_t first) const;

  /// Adds a layer that is named after the node or its weight.
  Index add(const Node& node, const LayerConfig& settings, const std::vector<Index>& inputs);
  /// The layer's output as it is.
  [[nodiscard]] Flow output_of(Index layer) const {
    return {layer, View::of(draft.shape_of(layer), batch)};
  }
  /// As `add`, for a layer that keeps the shape of its one input.
  Flow add_alike(const Node& node, const LayerConfig& settings, const Flow& input);

  /// For a layer that needs every step, if the network takes sequences.
  void notice_fixed_steps(Index layer);
  void notice_half_precision();
  void notice_training_nodes();
  /// Before opset 7, a node is in training mode unless its `is_test` says otherwise.
  [[nodiscard]] bool trains_by_default(const Node& node) const;
};

/// One example of a flow that starts with the batch.
[[nodiscard]] Shape example_of(const Flow& x);

/// As in `node "drop1" (Dropout)`.
[[nodiscard]] std::string place_of(const Node& node);

/// Throws InputError with `reason`, unless the condition holds.
void require(bool condition, std::string_view reason);
/// The same with an AxesRefusal.
void require_axes(bool condition, std::string_view reason);

}  // namespace lamina::converters
