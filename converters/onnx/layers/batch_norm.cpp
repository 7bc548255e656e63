#include <lamina/layers/batch_norm.hpp>
#include "converters/onnx/table.hpp"

namespace lamina::converters {
namespace {

std::string write_batch_norm(LayerWriter& writer) {
  const auto& settings = writer.layer().settings<BatchNorm>();
  return writer.node("BatchNormalization", writer.with_parameters(writer.input()),
                     {{"epsilon", static_cast<float>(settings.eps)},
                      {"momentum", static_cast<float>(settings.decay)}});
}

Flow import_batch_norm(Translation& state, const Node& node) {
  require(node.get<Index>("training_mode", 0) == 0 && node.get<Index>("spatial", 1) == 1,
          "it does not use one running mean for each channel; export in evaluation mode");
  // Until opset 14, the outputs for the new statistics are what asks for training.
  const bool gives_statistics = node.outputs.size() > 1 && !node.outputs[1].empty();
  if (gives_statistics || state.trains_by_default(node)) state.training_nodes.push_back(&node);
  const BatchNorm settings{.eps = node.number("epsilon", 1e-5F),
                           .decay = node.number("momentum", 0.9F)};
  Flow y = state.add_alike(node, settings, state.by_channel(node));
  std::size_t input = 1;
  for (const std::string_view name : {"weight", "bias", "running_mean", "running_var"}) {
    state.draft.set(y.layer, name, state.parameter(node, input++));
  }
  return y;
}

}  // namespace

void add_batch_norm(OnnxTable& table) {
  table.add_layer<BatchNorm>(write_batch_norm);
  table.add_operator("BatchNormalization", import_batch_norm,
                     {"epsilon", "is_test", "momentum", "spatial", "training_mode"});
}

}  // namespace lamina::converters
