// `upsample2d`, which is ONNX's Resize. An Expand of single pixels is one too.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/layers/upsample2d.hpp>
#include "converters/onnx/resizing.hpp"
#include "converters/onnx/table.hpp"
#include "converters/onnx/windows.hpp"

namespace lamina::converters {
namespace {

std::string write_upsample(LayerWriter& writer) {
  const auto& [scale, mode, align_corners] = writer.layer().settings<Upsample2D>();
  const Tensor scales(list_of({1, 1, scale.rows, scale.columns}), DType::float32);
  Attributes attributes{
      {"mode", "linear"},
      {"coordinate_transformation_mode", align_corners ? "align_corners" : "half_pixel"}};
  if (mode == UpsampleMode::nearest) {
    attributes = {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}};
  }
  return writer.node("Resize", {writer.input(), "", writer.constant(scales)}, attributes);
}

/// Where our layer takes output `i` from, along an axis of `size` inputs.
double own_source(const Upsample2D& settings, double i, double size, double factor) {
  if (settings.mode == UpsampleMode::nearest) return std::floor(i / factor);
  if (settings.align_corners) return i * (size - 1) / std::max(size * factor - 1, 1.0);
  return (i + 0.5) / factor - 0.5;
}

/// ONNX has many names for the same few rules, so this compares what they do. Rules differ at the
/// ends or in every period, so a long axis is sampled in between.
bool takes_same_pixels(const Upsample2D& settings, const ResizeRule& rule, const Sizes& input) {
  constexpr Index samples = 256;
  const Sizes factors{1, 1, settings.scale.rows, settings.scale.columns};
  for (std::size_t axis = 0; axis < factors.size(); ++axis) {
    const auto size = static_cast<double>(input[axis]);
    const auto inside = [&](double place) { return std::clamp(place, 0.0, size - 1); };
    const auto differs = [&](Index i) {
      const double ours =
          own_source(settings, static_cast<double>(i), size, static_cast<double>(factors[axis]));
      return std::abs(inside(ours) - inside(rule.source(axis, i))) > 1e-9;
    };
    const Index outputs = rule.output()[axis];
    for (Index i = 0; i < std::min(outputs, samples); ++i) {
      if (differs(i) || differs(outputs - 1 - i) || differs(i * outputs / samples)) return false;
    }
  }
  return true;
}

Flow upsampled(Translation& state, const Node& node, const Upsample2D& settings, const Flow& x) {
  return state.output_of(state.add(node, settings, {x.layer}));
}

Flow import_resize(Translation& state, const Node& node) {
  state.require_inputs(node, 0);
  const Sizes input = state.numbers(node).view.sizes;
  const ResizeRule rule(node, state.constants, input);
  const Sizes& output = rule.output();
  require(input.size() == 4 && output[0] == input[0] && output[1] == input[1],
          "Lamina resizes only the height and the width of images of [C, H, W]");
  check_range({output[2], output[3]}, "sizes", 1);
  const Shape shape{output[1], output[2], output[3]};
  if (output[2] % input[2] != 0 || output[3] % input[3] != 0) {
    throw ShapedRefusal(
        fmt::format("it resizes {}x{} to {}x{}, and Lamina enlarges by whole factors; use an input "
                    "whose height and width are multiples of the network's largest stride",
                    input[2], input[3], output[2], output[3]),
        shape);
  }
  const Size2D scale{output[2] / input[2], output[3] / input[3]};
  for (const Upsample2D& settings : {Upsample2D{scale}, Upsample2D{scale, UpsampleMode::bilinear},
                                     Upsample2D{scale, UpsampleMode::bilinear, true}}) {
    if ((rule.is_cubic() && output != input) || !takes_same_pixels(settings, rule, input)) continue;
    return output == input ? state.numbers(node)
                           : upsampled(state, node, settings, state.image(node));
  }
  throw ShapedRefusal(
      "it is neither nearest, nor bilinear with half-pixel centres or aligned corners; use one of "
      "those, and opset 11 or later",
      shape);
}

Flow import_expand(Translation& state, const Node& node) {
  state.require_inputs(node, 0);
  const Sizes input = state.movable(node).view.sizes;
  Sizes output = state.constants.list(node, "", 1);
  require(output.size() <= input.size(), "it adds axes to a computed value; use unsqueeze");
  output.insert(output.begin(), input.size() - output.size(), 1);
  for (std::size_t i = 0; i < input.size(); ++i) {
    if (output[i] == 1) output[i] = input[i];
  }
  if (output == input) return state.movable(node);
  require(input.size() == 4 && input == Sizes{output[0], output[1], 1, 1},
          "Lamina can repeat only a single pixel over an image; a product needs no expand");
  return upsampled(state, node, {{output[2], output[3]}}, state.image(node));
}

}  // namespace

void add_upsample(OnnxTable& table) {
  table.add_layer<Upsample2D>(write_upsample);
  table.add_operator("Expand", import_expand);
  table.add_operator(
      "Resize", import_resize,
      {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside",
       "extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"});
  table.add_operator("Upsample", import_resize, {"mode", "scales"});
}

}  // namespace lamina::converters
