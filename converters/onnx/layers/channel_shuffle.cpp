// `channel_shuffle`, which is a Transpose between two reshapes.

#include <lamina/layers/channel_shuffle.hpp>
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

std::string write_shuffle(LayerWriter& writer) {
  const Index groups = writer.layer().settings<ChannelShuffle>().groups;
  const Sizes apart{0, groups, writer.layer().output_shape[0] / groups, 1, -1};
  return writer.like_input(writer.transpose(
      writer.node("Reshape", {writer.input(), writer.list(apart)}), {0, 2, 1, 3, 4}));
}

}  // namespace

Flow with_shuffle_layer(Translation& state, const Node& node, Flow x) {
  const Index channels = x.view.count(Role::channel);
  Loops& loops = x.view.loops;
  const std::size_t first = x.view.count(Role::batch) == 1 ? 0 : 1;
  if (x.scores || x.view.rank() < 2 || !x.view.starts_with_batch() || x.view.sizes[1] != channels ||
      loops.size() < first + 2) {
    return x;
  }
  const Index groups = loops[first + 1].size;
  const Index width = channels / groups;
  if (loops[first] != Loop{Role::channel, width} ||
      loops[first + 1] != Loop{Role::channel, groups, width}) {
    return x;
  }
  loops[first].size = channels;
  loops[first + 1].size = 1;
  loops = tidy(loops);
  return state.add_alike(node, ChannelShuffle{groups}, settled(state, node, x));
}

void add_channel_shuffle(OnnxTable& table) { table.add_layer<ChannelShuffle>(write_shuffle); }

}  // namespace lamina::converters
