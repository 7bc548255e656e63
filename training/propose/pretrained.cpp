#include "training/propose/pretrained.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/layers/output.hpp>
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/layer_json.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::training {
namespace {

/// No tensor of the file has this name, so the head starts fresh whatever its number of classes.
std::string name_for_head(const Graph& graph) {
  std::string name = "head";
  for (int n = 2; std::ranges::count(graph.layers(), name, &Layer::name) > 0; ++n) {
    name = fmt::format("head{}", n);
  }
  return name;
}

NetworkConfig with_new_head(const Graph& graph, Index classes) {
  NetworkConfig network = graph.config();
  for (LayerEntry& layer : network.layers) layer.wiring.frozen = false;
  LayerEntry& head = network.layers.back();
  head = {Output{.n_out = classes, .weight_init = WeightInit::xavier},
          {.name = name_for_head(graph), .inputs = head.wiring.inputs}};
  network.frozen_through = graph.layers()[graph.layers().size() - 2].name;
  return network;
}

/// Leaves out each key of a layer that means the same when it is absent.
Json without_defaults(Json network) {
  const auto meaning = [](const Json& layer) {
    Json written;
    write_fields(read_fields<LayerEntry>(layer, "layer"), written);
    return written;
  };
  for (Json& layer : network["layers"]) {
    const Json whole = layer;
    for (const auto& item : whole.items()) {
      Json shorter = layer;
      shorter.erase(item.key());
      try {
        if (meaning(shorter) == whole) layer = std::move(shorter);
      } catch (const InputError&) {
        continue;  // the key is required
      }
    }
  }
  return network;
}

}  // namespace

Pretrained::Pretrained(const std::string& path) : model_(read_model_without_tensors(path)) {
  if (input().rank() != 3 || (input()[0] != 1 && input()[0] != 3)) {
    throw InputError(fmt::format(
        "{}: its input is {}, which is no grey or colour image; give a model for images", path,
        to_string(input())));
  }
  const Graph graph(model_.network);
  const auto body = graph.layers().first(graph.layers().size() - 1);
  if (std::ranges::all_of(body, [](const Layer& layer) { return layer.parameters.empty(); })) {
    throw InputError(path + ": it has no weights but its head's; do without a pretrained model");
  }
}

void Pretrained::propose(Draft& draft, Index classes, Index batch_size, Index batches,
                         const ProposeOptions& options) const {
  // A head alone learns in a few hundred steps.
  const Index epochs = std::clamp<Index>(ceil_div(400, batches), 3, 40);
  const NetworkConfig network = with_new_head(Graph(model_.network), classes);
  draft.network = without_defaults(parse_json(network.to_json()));
  draft.network["updater"] = updater_for(batches, epochs, 0.01);
  draft.training = {{"weights", path_in_config(options.pretrained, options)},
                    {"batch_size", batch_size},
                    {"epochs", epochs}};
  draft.lines.push_back(fmt::format(
      "pretrained: {} layers, frozen through {}, under a new head; to train more of them, name an "
      "earlier layer in network.frozen_through and lower the learning rate",
      network.layers.size() - 1, printable(network.frozen_through)));
  draft.findings["frozen_through"] = network.frozen_through;
  if (!model_.preprocessing.images) {
    draft.lines.emplace_back(
        "the model records no preprocessing; if it expects normalised pixels, set data.images.mean "
        "and data.images.std, and for torchvision's crop set data.images.crop_rounding to "
        "\"torchvision\"");
    return;
  }
  Json preprocessing;
  write_fields(model_.preprocessing, preprocessing);
  draft.data["images"].update(preprocessing["images"]);
}

}  // namespace lamina::training
