// `conv1d`, `conv2d` and `depthwise_conv2d`, which are all ONNX's Conv.

#include <utility>

#include <lamina/layers/conv1d.hpp>
#include <lamina/layers/conv2d.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/layers/depthwise_conv2d.hpp>
#include <lamina/layers/pad2d.hpp>
#include "converters/onnx/selection.hpp"
#include "converters/onnx/table.hpp"
#include "converters/onnx/windows.hpp"
#include "layers/builtin/convolution.hpp"

namespace lamina::converters {
namespace {

std::string write_convolution(LayerWriter& writer) {
  Attributes attributes = window_attributes(writer.layer(), /*has_dilation=*/true);
  attributes["group"] = groups_of(writer.layer());
  return writer.node("Conv", writer.with_parameters(writer.input()), std::move(attributes));
}

template <class Settings>
Settings with_window(Settings settings, const WindowRule& rule, Padding padding, bool bias) {
  settings.kernel = rule.kernel();
  settings.stride = rule.stride();
  settings.dilation = rule.dilation();
  settings.padding = padding;
  settings.bias = bias;
  return settings;
}

LayerConfig convolution_for(Translation& state, const Node& node, const WindowRule& rule,
                            const Flow& x, Index outputs) {
  const Index groups = node.get<Index>("group", 1);
  const bool has_bias = !node.input(2).empty();
  const Window window = rule.over(x);
  // A global pool gives a row where the graph has one position.
  if (state.draft.shape_of(x.layer).rank() == 1 && groups == 1 && window.taps() == 1 &&
      padded_cells(window) == 0) {
    return Dense{.n_out = outputs, .bias = has_bias};
  }
  if (rule.is_along_steps()) {
    return Conv1D{.n_out = outputs,
                  .kernel = window.columns.kernel,
                  .stride = window.columns.stride,
                  .padding = rule.step_padding_for(x, outputs, state.findings),
                  .dilation = window.columns.dilation,
                  .groups = groups,
                  .bias = has_bias};
  }
  const Padding padding = rule.find_padding(window).value_or(0);
  if (groups > 1 && groups == x.view.sizes[1] && outputs % groups == 0) {
    return with_window(DepthwiseConv2D{.multiplier = outputs / groups}, rule, padding, has_bias);
  }
  return with_window(Conv2D{.n_out = outputs, .groups = groups}, rule, padding, has_bias);
}

/// Padding that a conv2d cannot have becomes a layer before it.
Index padded_input(Translation& state, const Node& node, const WindowRule& rule, const Flow& x) {
  const Index input = in_shape(state, x.layer, example_of(x));
  const Window window = rule.over(x);
  if (rule.is_along_steps() || rule.find_padding(window)) return input;
  const auto& [rows, columns] = window;
  return state.draft.add(node.name + "/padded",
                         Pad2D{{rows.before, rows.after, columns.before, columns.after}}, {input});
}

Flow convolve(Translation& state, const Node& node, const WindowRule& rule, const Flow& x,
              const Tensor& weight) {
  require(!x.border || x.border->value == 0, "the Pad before it adds something other than zeros");
  const Index outputs = weight.shape()[0];
  const LayerConfig settings = convolution_for(state, node, rule, x, outputs);
  const bool is_dense = settings.type() == Dense::type;
  const Index layer =
      state.add(node, settings, {is_dense ? x.layer : padded_input(state, node, rule, x)});
  state.draft.set(layer, "weight",
                  is_dense ? reshaped(weight, {outputs, weight.size() / outputs}) : weight);
  if (!node.input(2).empty()) state.draft.set(layer, "bias", state.parameter(node, 2));
  return {layer, View::of(rule.output_shape(rule.over(x), outputs), state.batch)};
}

/// Classifiers of text often take a sequence as an image of [1, T, C], with filters as wide as
/// that.
std::optional<Flow> convolve_as_image(Translation& state, const Node& node, const WindowRule& rule,
                                      const Tensor& weight) {
  const Flow& raw = state.raw(node);
  const Shape& filter = weight.shape();
  if (raw.border || !is_sequence(state.draft.shape_of(raw.layer)) || filter.rank() != 4)
    return std::nullopt;
  const Flow x = state.flow(node);
  const Flow sequence = state.output_of(x.layer);
  if (sequence.view.rank() != 3 || rule.is_along_steps()) return std::nullopt;
  const Sizes& sizes = sequence.view.sizes;
  const View image = sequence.view.transposed({0, 2, 1}).resized({sizes[0], 1, sizes[2], sizes[1]});
  if (x.view != image || filter[1] != 1 || filter[3] != sizes[1]) return std::nullopt;
  const WindowAxis across = rule.over(x).columns;
  if (across.before + across.after != 0 || node.get<Index>("group", 1) != 1) return std::nullopt;
  const Tensor along_steps =
      transposed(reshaped(weight, {filter[0], filter[2], filter[3]}), {0, 2, 1});
  Flow y = convolve(state, node, rule.along_rows(), sequence, along_steps);
  y.view.sizes.push_back(1);
  return y;
}

Flow import_convolution(Translation& state, const Node& node) {
  const Tensor& weight = state.weight(node);
  const Shape& filter = weight.shape();
  require(filter.rank() >= 3 && filter.elements() > 0, "its weight is no filter");
  const WindowRule rule(node, sizes_of(filter.example().example()));
  if (const std::optional<Flow> y = convolve_as_image(state, node, rule, weight)) return *y;
  return convolve(state, node, rule, state.plain(node), weight);
}

}  // namespace

void add_convolution(OnnxTable& table) {
  table.add_layer<Conv1D>(write_convolution);
  table.add_layer<Conv2D>(write_convolution);
  table.add_layer<DepthwiseConv2D>(write_convolution);
  table.add_operator("Conv", import_convolution,
                     {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
}

}  // namespace lamina::converters
