#include "converters/onnx/ending.hpp"

#include <fmt/core.h>

#include <utility>

#include <lamina/layers/dense.hpp>
#include <lamina/layers/loss.hpp>
#include <lamina/layers/output.hpp>
#include "converters/onnx/operators.hpp"
#include "converters/task.hpp"

namespace lamina::converters {
namespace {

constexpr Index max_added_outputs = 4096;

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
  onnx_table().layer(config.type()).set_activation(config, Activation::identity);
  draft.change(last, config);
  return activation;
}

/// For a graph that ends in a pool or the like: a dense layer that starts as the identity.
Index add_identity_head(Translation& state, const Flow& y) {
  const Index count = y.shape.elements();
  if (y.border || y.shape[0] != count || count > max_added_outputs) {
    throw InputError(
        fmt::format("the graph gives {} for each example, and a network gives a row or an image; "
                    "end it with a dense layer",
                    to_string(y.shape)));
  }
  const Activation activation = take_activation(state.draft, y.layer);
  const Index head = state.draft.add(
      "output", Dense{.n_out = count, .bias = false, .activation = activation}, {y.layer});
  Tensor identity({count, count});
  for (Index i = 0; i < count; ++i) identity.values<float>()[i * count + i] = 1;
  state.draft.set(head, "weight", std::move(identity));
  state.findings.notice(
      "the graph does not end in a dense layer, so it gains one that starts as the identity");
  return head;
}

void add_loss_layer(Translation& state, const Flow& y, std::optional<TaskKind> task) {
  const Index last = state.image(y);
  const Loss loss = loss_for(activation_of(state.draft, last), y.shape[0], task, state.findings);
  state.draft.add("loss", LossLayer{.activation = take_activation(state.draft, last), .loss = loss},
                  {last});
}

}  // namespace

void end_network(Translation& state, const std::string& output, std::optional<TaskKind> task) {
  const auto found = state.flows.find(output);
  require(found != state.flows.end(), "the graph's output is not computed from its input");
  const Flow& y = found->second;
  const bool is_dense = y.layer != network_input && !y.border &&
                        state.draft.layer(y.layer).config.type() == Dense::type;
  const bool is_image = !y.border && y.shape.rank() == 3 && !has_one_pixel(y.shape);
  if (is_image && !is_dense) return add_loss_layer(state, y, task);
  const Layer& head = state.draft.layer(is_dense ? y.layer : add_identity_head(state, y));
  const Index outputs = head.output_shape[0];
  state.draft.change(head.index,
                     Output{.n_out = outputs,
                            .bias = head.settings<Dense>().bias,
                            .activation = head.activation,
                            .loss = loss_for(head.activation, outputs, task, state.findings)});
}

}  // namespace lamina::converters
