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
  const Flow x = state.flow(node);
  return rate == 0 ? x : state.add_alike(node, Dropout{rate}, x);
}

}  // namespace

void add_dropout(OnnxTable& table) {
  table.add_layer<Dropout>(write_dropout);
  table.add_operator("Dropout", import_dropout, {"is_test", "ratio", "seed"});
}

}  // namespace lamina::converters
