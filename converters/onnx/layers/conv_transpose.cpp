#include <fmt/core.h>

#include <lamina/layers/conv_transpose2d.hpp>
#include <lamina/layers/crop2d.hpp>
#include "converters/onnx/table.hpp"
#include "converters/onnx/windows.hpp"
#include "converters/padding.hpp"

namespace lamina::converters {
namespace {

std::string write_transposed(LayerWriter& writer) {
  const Size2D extra = writer.layer().settings<ConvTranspose2D>().output_padding;
  Attributes attributes = window_attributes(writer.layer(), /*has_dilation=*/false);
  attributes["output_padding"] = Sizes{extra.rows, extra.columns};
  return writer.node("ConvTranspose", writer.with_parameters(writer.input()), attributes);
}

Size2D pair_at(const Node& node, std::string_view key, const Size2D& fallback) {
  const Sizes sizes = node.get(key, Sizes{fallback.rows, fallback.columns});
  require(sizes.size() == 2, fmt::format("its {} is not a height and a width", key));
  check_range(sizes, key, 0);
  return {sizes[0], sizes[1]};
}

/// What the node takes off each side of all that its kernels reach.
Margins trim_of(const Node& node, const WindowRule& rule, const Size2D& input) {
  const Size2D stride = rule.stride();
  const Size2D extra = pair_at(node, "output_padding", 0);
  Margins trim = rule.pads();
  if (rule.is_same() || node.attributes.contains("output_shape")) {
    const Size2D output =
        pair_at(node, "output_shape", {input.rows * stride.rows, input.columns * stride.columns});
    const bool odd_cell_is_last = node.get<std::string>("auto_pad", "") == "SAME_UPPER";
    const auto share_out = [&](Index Size2D::* axis, Index& before, Index& after) {
      const Index total =
          (input.*axis - 1) * stride.*axis + rule.kernel().*axis + extra.*axis - output.*axis;
      require(total >= 0, "its output is larger than its kernels reach; give it output_padding");
      before = odd_cell_is_last ? total / 2 : total - total / 2;
      after = total - before;
    };
    share_out(&Size2D::rows, trim.top, trim.bottom);
    share_out(&Size2D::columns, trim.left, trim.right);
  }
  trim.bottom -= extra.rows;
  trim.right -= extra.columns;
  return trim;
}

Flow import_transposed(Translation& state, const Node& node) {
  const Tensor& weight = state.weight(node);
  const Shape& filter = weight.shape();
  require(filter.rank() == 4 && filter.elements() > 0,
          "Lamina transposes only convolutions over height and width");
  const WindowRule rule(node, {filter[2], filter[3]});
  require(node.get<Index>("group", 1) == 1 && rule.dilation().rows * rule.dilation().columns == 1,
          "Lamina's conv_transpose2d has no groups and no dilation; upsample, and then convolve");
  const Flow x = state.image(node);
  ConvTranspose2D settings{.n_out = filter[1],
                           .kernel = rule.kernel(),
                           .stride = rule.stride(),
                           .bias = !node.input(2).empty()};
  const Margins rest =
      trim_output(settings, trim_of(node, rule, {x.view.sizes[2], x.view.sizes[3]}));
  const Index layer = state.add(node, settings, {x.layer});
  state.draft.set(layer, "weight", weight);
  if (settings.bias) state.draft.set(layer, "bias", state.parameter(node, 2));
  if (is_empty(rest)) return state.output_of(layer);
  return state.output_of(
      state.draft.add(state.draft.name_of(layer) + "_cropped", Crop2D{rest}, {layer}));
}

}  // namespace

void add_conv_transpose(OnnxTable& table) {
  table.add_layer<ConvTranspose2D>(write_transposed);
  table.add_operator("ConvTranspose", import_transposed,
                     {"auto_pad", "dilations", "group", "kernel_shape", "output_padding",
                      "output_shape", "pads", "strides"});
}

}  // namespace lamina::converters
