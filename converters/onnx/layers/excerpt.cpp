// `pad2d`, which is ONNX's Pad, and `crop2d` and `slice`, which are its Slice. An import makes
// those two only once a node reads the part; see selection.hpp.

#include <fmt/core.h>

#include <algorithm>

#include <lamina/layers/crop2d.hpp>
#include <lamina/layers/pad2d.hpp>
#include <lamina/layers/slice.hpp>
#include "converters/onnx/selection.hpp"
#include "converters/onnx/table.hpp"
#include "converters/onnx/windows.hpp"

namespace lamina::converters {
namespace {

std::string write_pad(LayerWriter& writer) {
  const auto& [sides, mode] = writer.layer().settings<Pad2D>();
  const Sizes pads{0, 0, sides.top, sides.left, 0, 0, sides.bottom, sides.right};
  // ONNX Runtime merges a Pad of +0 into a MaxPool after it, where the zeros can no longer win.
  if (mode == PadMode::zeros) {
    return writer.node("Pad", {writer.input(), writer.list(pads), writer.scalar(-0.0)});
  }
  return writer.node("Pad", {writer.input(), writer.list(pads)},
                     {{"mode", mode == PadMode::reflect ? "reflect" : "edge"}});
}

/// Along these axes of a batch, the layer's output is its input from `starts` on.
std::string write_part(LayerWriter& writer, const Sizes& axes, const Sizes& starts) {
  Sizes ends = starts;
  for (std::size_t i = 0; i < axes.size(); ++i) ends[i] += writer.layer().output_shape[axes[i] - 1];
  return writer.node("Slice",
                     {writer.input(), writer.list(starts), writer.list(ends), writer.list(axes)});
}

std::string write_crop(LayerWriter& writer) {
  const Margins& sides = writer.layer().settings<Crop2D>().cropping;
  return write_part(writer, {2, 3}, {sides.top, sides.left});
}

std::string write_slice(LayerWriter& writer) {
  const auto& settings = writer.layer().settings<Slice>();
  return write_part(writer, {settings.axis + 1}, {settings.start});
}

/// As a Border has them. Those that are negative crop.
Sizes cells_of(const Translation& state, const Node& node, const Sizes& pads) {
  Sizes axes = state.constants.list(node, "axes", 3);
  const Index rank = axes.empty() ? std::ssize(pads) / 2 : state.movable(node).view.rank();
  if (axes.empty()) axes = counting_from(0, rank);
  require((rank == 3 || rank == 4) && pads.size() == 2 * axes.size(),
          "only images and sequences can be padded");
  Sizes cells(4);
  for (std::size_t i = 0; i < pads.size(); ++i) {
    const Index axis = axis_among(axes[i % axes.size()], rank);
    require(axis >= 2 || pads[i] == 0, "only steps, height and width can be padded");
    if (axis >= 2) cells[axis + 2 - rank + (i < axes.size() ? 0 : 2)] = pads[i];
  }
  check_range(cells, "pads", -(Index{1} << 24));
  require(state.movable(node).view.rank() == rank, "its pads do not fit its input");
  return cells;
}

/// Cuts the negative cells off the view, and leaves the others.
void take_crop(Sizes& cells, View& view) {
  for (const std::size_t i : {0, 1}) {
    const Index axis = view.rank() - 2 + static_cast<Index>(i);
    const Index start = std::max<Index>(-cells[i], 0);
    const Index count = view.sizes[axis] - start + std::min<Index>(cells[i + 2], 0);
    view = view.sliced({axis, start, std::max<Index>(count, 0)});
  }
  for (Index& side : cells) side = std::max<Index>(side, 0);
}

/// Constant padding adds no layer yet: the flow gets a border, which a window may take as its own.
Flow import_pad(Translation& state, const Node& node) {
  state.require_inputs(node, 1);
  const Sizes pads = state.constants.list(node, "pads", 1);
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return state.movable(node);
  const auto mode = node.get<std::string>("mode", "constant");
  require(
      mode == "constant" || mode == "reflect" || mode == "edge",
      fmt::format("its mode is {}, and Lamina pads with zeros, a mirror image or the edge", mode));
  Sizes cells = cells_of(state, node, pads);
  if (mode != "constant") {
    check_range(cells, "pads", 0);
    const Pad2D settings{{cells[0], cells[2], cells[1], cells[3]},
                         mode == "edge" ? PadMode::replicate : PadMode::reflect};
    return state.output_of(state.add(node, settings, {state.image(node).layer}));
  }
  state.adopt_input_shape(state.numbers(node));
  Flow x = state.numbers(node);
  take_crop(cells, x.view);
  x = settled(state, node, x);
  if (std::ranges::max(cells) > 0) x.border = Border{cells, state.setting(node, "value", 2, 0)};
  return x;
}

}  // namespace

void add_excerpt(OnnxTable& table) {
  table.add_layer<Crop2D>(write_crop);
  table.add_layer<Pad2D>(write_pad);
  table.add_layer<Slice>(write_slice);
  table.add_operator("Pad", import_pad, {"mode", "pads", "value"});
}

}  // namespace lamina::converters
