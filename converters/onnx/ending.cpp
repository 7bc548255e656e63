#include "converters/onnx/ending.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <lamina/layers/activation.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/layers/loss.hpp>
#include <lamina/layers/output.hpp>
#include "converters/fixed_layers.hpp"
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"
#include "converters/task.hpp"

namespace lamina::converters {
namespace {

constexpr Index max_added_outputs = 4096;
constexpr std::size_t deep_layers = 20;

Activation activation_of(const Draft& draft, Index layer) {
  return layer == network_input ? Activation::identity : draft.layer(layer).activation;
}

/// Takes a final softmax or sigmoid off its layer, because the loss needs the logits before it.
Activation take_activation(Draft& draft, Index last) {
  const Activation activation = activation_of(draft, last);
  if (activation != Activation::softmax && activation != Activation::sigmoid) {
    return Activation::identity;
  }
  LayerConfig config = draft.layer(last).config;
  onnx_table()
      .layer(draft.layer(last).built_in_type())
      .set_activation(config, Activation::identity);
  draft.change(last, config);
  return activation;
}

/// For a graph that ends in a pool or the like: a dense layer that starts as the identity.
Index add_identity_head(Translation& state, const Flow& y) {
  const Shape shape = state.draft.shape_of(y.layer);
  const Index count = shape.elements();
  const bool is_row =
      y.view.sizes.empty() || std::ranges::count(y.view.sizes, count) > 0 || count == 1;
  if (!is_row || count > max_added_outputs) {
    throw InputError(fmt::format(
        "the graph gives {} for each example, and a network gives a row, a sequence or an image; "
        "end it with a dense layer",
        to_string(shape)));
  }
  // A softmax at each position is none over the whole row.
  const Activation activation =
      has_one_position(shape) || activation_of(state.draft, y.layer) != Activation::softmax
          ? take_activation(state.draft, y.layer)
          : Activation::identity;
  const Index head = state.draft.add(
      "output", Dense{.n_out = count, .bias = false, .activation = activation}, {y.layer});
  state.draft.set(head, "weight", one_hot_rows(count, count, counting_from(0, count)));
  state.findings.notice_unless_replaced(
      "the graph does not end in a dense layer, so it gains one that starts as the identity");
  return head;
}

Index add_loss_layer(Translation& state, Index last, std::optional<TaskKind> task) {
  const Index channels = state.draft.shape_of(last)[0];
  const Loss loss = loss_for(activation_of(state.draft, last), channels, task, state.findings);
  const Activation activation = take_activation(state.draft, last);
  if (activation != Activation::identity && state.draft.is<ActivationLayer>(last)) {
    last = state.draft.layer(last).inputs.front();
  }
  return state.draft.add("loss", LossLayer{.activation = activation, .loss = loss}, {last});
}

/// As in "[N, T, C]".
std::string axes_text(const View& view) {
  std::vector<std::string> texts;
  for (const Loops& axis : view.axes()) {
    std::string letters;
    for (const Loop& loop : axis) letters += "NCT"[static_cast<std::size_t>(loop.role)];
    texts.push_back(letters.empty() ? "1" : fmt::format("{}", fmt::join(letters, " x ")));
  }
  // A batch of one example has no loop.
  const auto spare = std::ranges::find(texts, "1");
  if (view.count(Role::batch) == 1 && spare != texts.end()) *spare = "N";
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

bool has_axis_of_steps(const View& view) {
  const auto has_steps = [](const Loops& axis) { return has_role(axis, Role::position); };
  return std::ranges::count_if(view.axes(), has_steps) == 1;
}

bool keeps_rows(View view) {
  while (view.rank() > 1 && view.sizes[0] == 1 && !view.starts_with_batch()) {
    view.sizes.erase(view.sizes.begin());
  }
  return view.starts_with_batch() || (view.count(Role::batch) == 1 && view.rank() <= 1);
}

bool is_squeezed_image(const Draft& draft, const Flow& y) {
  const Shape& shape = draft.shape_of(y.layer);
  return shape.rank() == 3 && shape[0] == 1 && !has_one_position(shape) &&
         y.view.sizes == Sizes{y.view.count(Role::batch), shape[1], shape[2]};
}

/// An image or a sequence that the graph pads or reshapes last gets a layer for that. A dense layer
/// with a sigmoid stays the last, since the loss needs its logits.
Flow final_flow(Translation& state, const std::string& output) {
  const Node reader{.op = "", .inputs = {output}};
  const Flow& y = state.raw(reader);
  const Sizes& sizes = y.view.sizes;
  const auto is_long = [](Index size) { return size > 1; };
  const bool is_row = sizes.empty() || std::count_if(sizes.begin() + 1, sizes.end(), is_long) <= 1;
  const bool gives_probabilities =
      state.draft.is<Dense>(y.layer) && activation_of(state.draft, y.layer) == Activation::sigmoid;
  if (y.border || !(is_row || gives_probabilities || is_squeezed_image(state.draft, y))) {
    add_waiting_layers(state, reader);
  } else if (gives_probabilities && !is_row) {
    state.findings.notice_unless_replaced(
        "the graph reshapes its last dense layer's outputs, and the model gives them as a row");
  }
  return state.flow(reader);
}

}  // namespace

Index end_network(Translation& state, const std::string& output, std::optional<TaskKind> task) {
  require(state.flows.contains(output), "the graph's output is not computed from its input");
  const Flow y = naming("the graph's output", [&] { return final_flow(state, output); });
  const Shape shape = state.draft.shape_of(y.layer);
  const View plain = state.output_of(y.layer).view;
  if (is_sequence(shape) && (y.view == plain || has_axis_of_steps(y.view))) {
    if (y.view != plain) {
      state.findings.notice_unless_replaced(
          fmt::format("the graph gives {}, and the model gives [N, C, T], with the steps last",
                      axes_text(y.view)));
    }
    return add_loss_layer(state, y.layer, task);
  }
  require(keeps_rows(y.view) && y.view.loops == plain.loops,
          "the graph's output does not keep a row for each example, with its channels first");
  if (y.view == plain && !has_one_position(shape)) return add_loss_layer(state, y.layer, task);
  if (state.reshaping != Reshaping::none && is_squeezed_image(state.draft, y)) {
    state.findings.notice_unless_replaced(
        "the graph gives [N, H, W], and the model gives [N, 1, H, W]");
    return add_loss_layer(state, y.layer, task);
  }
  const bool is_dense = state.draft.is<Dense>(y.layer);
  const Layer& head = state.draft.layer(is_dense ? y.layer : add_identity_head(state, y));
  const Index outputs = head.output_shape[0];
  state.draft.change(head.index,
                     Output{.n_out = outputs,
                            .bias = head.settings<Dense>().bias,
                            .activation = head.activation,
                            .loss = loss_for(head.activation, outputs, task, state.findings)});
  return head.index;
}

// Exporters fold batch norm into the convolutions. Without it, EfficientNet and MobileNetV3 reach
// NaN within four steps of the default rate.
void choose_updater(Model& model, Findings& findings) {
  if (model.network.input.rank() != 3 || model.network.layers.size() < deep_layers) return;
  model.network.updater = Nesterovs{.clip_norm = 1};
  findings.notice_unless_replaced(
      "the model's updater clips the gradient's norm at 1, since deep networks often diverge once "
      "an exporter has folded their batch norm away; set network.updater to train otherwise");
}

}  // namespace lamina::converters
