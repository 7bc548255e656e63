// `concat` and `tile_assembly`, which are ONNX's Concat along different axes.

#include <algorithm>
#include <utility>

#include <lamina/layers/concat.hpp>
#include <lamina/layers/tile_assembly.hpp>
#include "converters/onnx/layers/attention.hpp"
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"
#include "core/limits.hpp"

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

/// A view, as the channels that an axis starts with and the loops around them.
struct Joint {
  Joint(const View& view, Index axis) : sizes(view.sizes) {
    const std::vector<Loops> axes = view.renumbered().axes();
    for (Index i = 0; i < view.rank(); ++i) {
      for (const Loop& loop : axes[i]) {
        if (i == axis && after.empty() && loop.role == Role::channel) {
          channels *= loop.size;
        } else {
          (i < axis ? before : after).push_back(loop);
        }
      }
    }
    require(!has_role(axes[axis], Role::batch), "it joins along the batch");
    require(!has_role(before, Role::channel),
            "it joins along the steps, or interleaves channels, and Lamina puts channels after "
            "channels");
    sizes[axis] /= channels;
  }

  Loops before;
  Loops after;
  /// As if there were one of those channels.
  Sizes sizes;
  Index channels = 1;
};

Flow join_channels(Translation& state, const Node& node, std::vector<Flow> parts, Index axis) {
  merge_heads(state, node, parts);
  const Joint first(parts.front().view, axis);
  std::vector<ChannelRun> runs;
  Index channels = 0;
  for (const Flow& part : parts) {
    require(part.view.rank() == parts.front().view.rank(), "its inputs do not fit");
    const Joint joint(part.view, axis);
    require(joint.sizes == first.sizes && tidy(joint.before) == tidy(first.before) &&
                tidy(joint.after) == tidy(first.after),
            "its inputs do not fit, or it joins along the steps");
    channels += joint.channels;
    std::ranges::copy(runs_of(state, node, part), std::back_inserter(runs));
    require(runs.size() <= limits::connections, "it joins more parts than the limit");
  }
  require(first.sizes[axis] == 1 || !has_role(first.after, Role::channel),
          "it joins along the steps");
  const Index layer = join_runs(state, node, runs);
  View view{first.sizes, first.before};
  view.sizes[axis] *= channels;
  view.loops.push_back({Role::channel, channels});
  view.loops.insert(view.loops.end(), first.after.begin(), first.after.end());
  // A layer that was there before may have other readers.
  return {layer, view.renumbered(), /*is_shared=*/true};
}

bool is_upright_image(Translation& state, const Node& node) {
  if (state.draft.shape_of(state.numbers(node).layer).rank() != 3) return false;
  const Flow x = state.flow(node);
  return x.view == state.output_of(x.layer).view;
}

Flow import_concat(Translation& state, const Node& node) {
  if (node.inputs.size() <= 1) return state.raw(node);
  state.require_inputs(node, 0);
  if (state.constants.find(node.input(0)) != nullptr) return import_class_token(state, node);
  std::vector<Flow> parts;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    require(state.constants.find(node.inputs[i]) == nullptr,
            "it joins a constant after computed values, and Lamina puts tokens only before them");
    parts.push_back(state.numbers(node, i));
  }
  const Flow& first = parts.front();
  const Index axis = axis_among(node.get<Index>("axis", 1), first.view.rank());
  if (axis < 2 || !is_upright_image(state, node)) {
    return join_channels(state, node, std::move(parts), axis);
  }
  std::vector<Index> tiles(parts.size());
  for (std::size_t i = 0; i < tiles.size(); ++i) tiles[i] = state.plain(node, i).layer;
  const TileAssembly settings{.columns = axis == 2 ? 1 : std::ssize(tiles)};
  return state.output_of(state.add(node, settings, tiles));
}

}  // namespace

void add_concat(OnnxTable& table) {
  table.add_layer<Concat>(write_concat);
  table.add_layer<TileAssembly>(write_tiles);
  table.add_operator("Concat", import_concat, {"axis"});
}

}  // namespace lamina::converters
