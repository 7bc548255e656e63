#include <lamina/layers/dropout.hpp>
#include "converters/onnx/table.hpp"

namespace lamina::converters {
namespace {

std::string write_dropout(LayerWriter& writer) {
  const double rate = writer.layer().settings<Dropout>().rate;
  return writer.node("Dropout", {writer.input(), writer.scalar(rate)});
}

Flow import_dropout(Translation& state, const Node& node) {
  const double rate = state.setting(node, "ratio", 1, 0.5F);
  Flow x = state.movable(node);
  if (rate == 0) return x;
  const bool asks_for_training =
      !node.input(2).empty() && state.constants.scalar(node.input(2)) != 0;
  if (asks_for_training || state.trains_by_default(node)) state.training_nodes.push_back(&node);
  if (!x.scores) return state.add_alike(node, Dropout{rate}, state.flow(node));
  state.findings.notice("the dropout of attention's weights is left out, as Lamina has none");
  return x;
}

}  // namespace

void add_dropout(OnnxTable& table) {
  table.add_layer<Dropout>(write_dropout);
  table.add_operator("Dropout", import_dropout, {"is_test", "ratio", "seed"});
}

}  // namespace lamina::converters
