// `conv2d` and `depthwise_conv2d`, which are both ONNX's Conv.

#include <utility>

#include <lamina/layers/conv2d.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/layers/depthwise_conv2d.hpp>
#include "converters/onnx/table.hpp"
#include "converters/onnx/windows.hpp"
#include "layers/builtin/convolution.hpp"

namespace lamina::converters {
namespace {

std::string write_convolution(LayerWriter& writer) {
  const Window& window = window_of(writer.layer());
  Attributes attributes = window_attributes(window);
  attributes["dilations"] = Sizes{window.rows.dilation, window.columns.dilation};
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

Flow import_convolution(Translation& state, const Node& node) {
  const Tensor& weight = state.weight(node);
  const Shape& filter = weight.shape();
  require(filter.rank() == 4, "only windows over height and width are supported");
  require(filter.elements() > 0, "its weight is empty");
  const WindowRule rule(node, {filter[2], filter[3]});
  const Index groups = node.get<Index>("group", 1);
  const bool has_bias = !node.input(2).empty();
  const Flow x = state.flow_with_border(node);
  require_image(x.shape);
  require(!x.border || x.border->value == 0, "the Pad before it adds something other than zeros");
  const Window window = rule.over(x);
  const Padding padding = padding_for(window, rule, filter[0]);

  // A global pool gives a row where the graph has one pixel.
  const bool is_dense = state.draft.shape_of(state.by_channel(x)).rank() == 1 && groups == 1 &&
                        filter[2] * filter[3] == 1 && padded_cells(window) == 0;
  LayerConfig settings = Dense{.n_out = filter[0], .bias = has_bias};
  if (groups > 1 && groups == x.shape[0] && filter[0] % groups == 0) {
    settings =
        with_window(DepthwiseConv2D{.multiplier = filter[0] / groups}, rule, padding, has_bias);
  } else if (!is_dense) {
    settings = with_window(Conv2D{.n_out = filter[0], .groups = groups}, rule, padding, has_bias);
  }
  const Index layer = state.add(node, settings, {is_dense ? x.layer : state.image(x)}).layer;
  state.draft.set(layer, "weight", is_dense ? reshaped(weight, {filter[0], filter[1]}) : weight);
  if (has_bias) state.draft.set(layer, "bias", state.parameter(node, 2));
  return {layer, window.output_shape(filter[0])};
}

}  // namespace

void add_convolution(OnnxTable& table) {
  table.add_layer<Conv2D>(write_convolution);
  table.add_layer<DepthwiseConv2D>(write_convolution);
  table.add_operator("Conv", import_convolution,
                     {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
}

}  // namespace lamina::converters
