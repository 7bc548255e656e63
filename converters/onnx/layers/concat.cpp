// `concat` and `tile_assembly`, which are ONNX's Concat along different axes.

#include <algorithm>

#include <lamina/layers/concat.hpp>
#include <lamina/layers/tile_assembly.hpp>
#include "converters/onnx/operators.hpp"

namespace lamina::converters {
namespace {

std::string write_join(LayerWriter& writer, const Names& parts, Index axis) {
  return parts.size() == 1 ? parts.front() : writer.node("Concat", parts, {{"axis", axis}});
}

std::string write_concat(LayerWriter& writer) { return write_join(writer, writer.inputs(), 1); }

std::string write_tiles(LayerWriter& writer) {
  const Index columns = writer.layer().settings<TileAssembly>().columns;
  const Names& tiles = writer.inputs();
  Names rows;
  for (auto first = tiles.begin(); first != tiles.end(); first += columns) {
    rows.push_back(write_join(writer, Names(first, first + columns), 3));
  }
  return write_join(writer, rows, 2);
}

Flow import_concat(Translation& state, const Node& node) {
  const std::vector<Flow> parts = all_flows(state, node);
  if (parts.size() == 1) return parts.front();
  const Index axis = axis_among(node.get<Index>("axis", 1), rank_of(parts.front()));
  require(axis != 0, "it joins along the batch");
  if (axis == 1) {
    const Shape plane = parts.front().shape.example();
    for (const Flow& part : parts) require(part.shape.example() == plane, "its inputs do not fit");
    const Flow y = state.add(node, Concat{}, layers_of(state, parts));
    return {y.layer, plane.batched(y.shape.elements() / plane.elements())};
  }
  std::vector<Index> tiles(parts.size());
  std::ranges::transform(parts, tiles.begin(), [&](const Flow& part) { return state.image(part); });
  return state.add(node, TileAssembly{.columns = axis == 2 ? 1 : std::ssize(tiles)}, tiles);
}

}  // namespace

void add_concat(OnnxTable& table) {
  table.add_layer<Concat>(write_concat);
  table.add_layer<TileAssembly>(write_tiles);
  table.add_operator("Concat", import_concat, {"axis"});
}

}  // namespace lamina::converters
