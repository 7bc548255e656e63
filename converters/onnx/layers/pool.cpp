// `pool1d` and `pool2d`.

#include <utility>

#include <lamina/layers/global_pool.hpp>
#include <lamina/layers/pool1d.hpp>
#include <lamina/layers/pool2d.hpp>
#include "converters/onnx/selection.hpp"
#include "converters/onnx/table.hpp"
#include "converters/onnx/windows.hpp"

namespace lamina::converters {
namespace {

template <class Settings>
std::string write_pool(LayerWriter& writer) {
  const auto& settings = writer.layer().settings<Settings>();
  Attributes attributes = window_attributes(writer.layer(), /*has_dilation=*/false);
  const bool is_max = settings.mode == PoolMode::max;
  if (!is_max) attributes["count_include_pad"] = Index{settings.count_padding};
  return writer.node(is_max ? "MaxPool" : "AveragePool", {writer.input()}, std::move(attributes));
}

bool overhangs(const WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + axis.kernel > axis.before + axis.input + axis.after;
}

/// ONNX's mean counts the cells of a Pad before it, counts its own pads on request, and never
/// counts those past the edge that `ceil_mode` adds. Lamina's counts all padded cells or none.
bool counts_padding(const Node& node, const Flow& x, const Window& window, const Shape& output) {
  const Sizes border = x.border ? x.border->cells : Sizes(4);
  const bool has_pads = padded_cells(window) > border[0] + border[1] + border[2] + border[3];
  const bool counts_pads = node.get<Index>("count_include_pad", 0) != 0;
  const bool counts_some = x.border || (has_pads && counts_pads);
  const bool skips_some =
      (has_pads && !counts_pads) || overhangs(window.rows) || overhangs(window.columns);
  if ((counts_some && skips_some) || (x.border && x.border->value != 0)) {
    throw ShapedRefusal("its mean counts some padded cells as zeros, but not all", output);
  }
  return counts_some;
}

/// Lamina's padding never wins a maximum, so a Pad fits only if its value cannot win either. After
/// a ReLU, zeros cannot.
void check_border_of_maximum(const Translation& state, const Flow& x, const Shape& output) {
  if (!x.border || x.border->value <= -3.4e38) return;
  const Activation before =
      x.layer == network_input ? Activation::identity : state.draft.layer(x.layer).activation;
  if (x.border->value <= 0 && (before == Activation::relu || before == Activation::relu6)) return;
  throw ShapedRefusal("the Pad before it could win a maximum", output);
}

Flow import_pool(Translation& state, const Node& node) {
  const WindowRule rule(node, {});
  require(rule.dilation().rows == 1 && rule.dilation().columns == 1, "a pool has no dilation");
  const Flow x = state.plain(node);
  const Window window = rule.over(x);
  const Index channels = x.view.sizes[1];
  const Shape output = rule.output_shape(window, channels);
  const PoolMode mode = node.op == "MaxPool" ? PoolMode::max : PoolMode::avg;
  if (mode == PoolMode::max) check_border_of_maximum(state, x, output);
  const bool counts = mode == PoolMode::avg && counts_padding(node, x, window, output);
  const WindowAxis& steps = window.columns;
  LayerConfig settings;
  if (!rule.is_along_steps()) {
    settings = Pool2D{mode, rule.kernel(), rule.stride(), rule.padding_for(x, channels), counts};
  } else if (!state.has_free_steps && steps.kernel == steps.input && padded_cells(window) == 0) {
    settings = GlobalPool{mode};  // which is how exporters write an adaptive pool at a fixed length
  } else {
    const Padding1D padding = rule.step_padding_for(x, channels, state.findings);
    settings = Pool1D{mode, steps.kernel, steps.stride, padding, counts};
  }
  return {state.add(node, settings, {in_shape(state, x.layer, example_of(x))}),
          View::of(output, state.batch)};
}

}  // namespace

void add_pool(OnnxTable& table) {
  table.add_layer<Pool1D>(write_pool<Pool1D>);
  table.add_layer<Pool2D>(write_pool<Pool2D>);
  table.add_operator("AveragePool", import_pool,
                     {"auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape",
                      "pads", "strides"});
  table.add_operator(
      "MaxPool", import_pool,
      {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"});
}

}  // namespace lamina::converters
