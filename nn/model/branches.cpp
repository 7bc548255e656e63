#include "nn/model/branches.hpp"

#include <lamina/layers/add.hpp>
#include <lamina/layers/dense.hpp>
#include <lamina/layers/loss.hpp>
#include <lamina/layers/output.hpp>
#include <lamina/layers/scale.hpp>
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

Dense without_loss(const Output& output) {
  return {.n_out = output.n_out,
          .bias = output.bias,
          .activation = Activation::identity,
          .weight_init = output.weight_init,
          .bias_init = output.bias_init,
          .l1 = output.l1,
          .l2 = output.l2,
          .weight_decay = output.weight_decay};
}

LossLayer loss_alone(const Layer& layer) {
  if (const auto* loss = layer.config.get_if<LossLayer>()) return *loss;
  const auto& output = layer.settings<Output>();
  return {.activation = layer.activation,
          .loss = output.loss,
          .delta = output.delta,
          .label_smoothing = output.label_smoothing,
          .class_weights = output.class_weights};
}

}  // namespace

bool can_be_branch(const Graph& graph) {
  const auto type = graph.layers().back().config.type();
  return type == Output::type || type == LossLayer::type;
}

std::string add_branch(NetworkConfig& whole, const Graph& branch, const std::string& prefix,
                       const std::string& input) {
  const std::span<const Layer> layers = branch.layers();
  const auto name_of = [&](Index layer) {
    return layer == network_input ? input : prefix + layers[layer].name;
  };
  for (const Layer& layer : layers) {
    LayerEntry& entry = whole.layers.emplace_back(branch.config().layers[layer.index]);
    entry.wiring.name = name_of(layer.index);
    entry.wiring.inputs.clear();
    for (const Index source : layer.inputs) entry.wiring.inputs.push_back(name_of(source));
  }
  const Layer& last = layers.back();
  if (const auto* output = last.config.get_if<Output>()) {
    whole.layers.back().config = without_loss(*output);
    return name_of(last.index);
  }
  whole.layers.pop_back();
  return name_of(last.inputs.front());
}

void end_with_mean(Model& whole, const Graph& branch, const std::vector<std::string>& ends,
                   const std::string& prefix) {
  const double share = 1 / static_cast<double>(ends.size());
  std::vector<LayerEntry>& layers = whole.network.layers;
  if (ends.size() > 1) layers.push_back({Add{}, {.name = prefix + "sum", .inputs = ends}});
  layers.push_back({ScaleLayer{share}, {.name = prefix + "mean"}});
  layers.push_back({loss_alone(branch.layers().back()), {.name = prefix + "loss"}});
  const Index channels = branch.output()[0];
  const Tensor shares({channels}, std::vector(channels, share));
  whole.tensors[prefix + "mean.weight"] = Tensor(shares, whole.network.dtype);
}

bool is_mean_of_branches(const NetworkConfig& network) {
  const std::vector<LayerEntry>& layers = network.layers;
  const auto is_named = [&](std::size_t from_end, std::string_view ending) {
    return layers[layers.size() - from_end].wiring.name.ends_with(ending);
  };
  return layers.size() > 3 && is_named(3, ".sum") && is_named(2, ".mean") && is_named(1, ".loss");
}

}  // namespace lamina
