#include "training/propose/pretrained.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/layers.hpp>
#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/input_kind.hpp"
#include "nn/config/layer_json.hpp"
#include "nn/config/overrides.hpp"
#include "nn/model/branches.hpp"
#include "nn/plan/graph.hpp"
#include "nn/zoo/positions.hpp"
#include "nn/zoo/published_config.hpp"
#include "nn/zoo/resnet.hpp"

namespace lamina::training {
namespace {

constexpr Index frozen_cache_mib = 2048;

/// No tensor of the file has this name, so the head starts fresh whatever its number of classes.
std::string name_for_head(const Graph& graph) {
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::any_of(graph.layers(), [&](const Layer& layer) {
      return layer.name == name || layer.name.starts_with(name + "_");
    });
  };
  std::string name = "head";
  for (int n = 2; is_taken(name); ++n) name = fmt::format("head{}", n);
  return name;
}

/// The layer norm gives every backbone's features one scale, so that one recipe suits them all.
NetworkConfig with_new_head(const Graph& graph, Index classes, double l2) {
  NetworkConfig network = graph.config();
  const Layer& old_head = graph.layers().back();
  const std::string name = name_for_head(graph);
  network.layers.pop_back();
  for (LayerEntry& layer : network.layers) layer.wiring.frozen = false;
  network.frozen_through = old_head.input_names.front();
  if (old_head.parameters.empty() && old_head.input_shape().rank() > 1) {
    network.layers.push_back({GlobalPool{}, {.name = name + "_pool"}});
  }
  constexpr Index fewest_to_normalise = 16;  // of fewer, their mean and spread say too much
  if (old_head.input_shape()[0] >= fewest_to_normalise) {
    network.layers.push_back({LayerNorm{}, {.name = name + "_norm"}});
  }
  network.layers.push_back(
      {Output{.n_out = classes, .weight_init = WeightInit::xavier, .l2 = l2}, {.name = name}});
  return network;
}

/// With the `network.input` of the overrides. A ViT then lays out another number of patches.
NetworkConfig with_chosen_input(NetworkConfig network, Overrides overrides) {
  std::erase_if(overrides,
                [](const std::string& one) { return !one.starts_with("network.input"); });
  const Json own{{"input", std::vector(network.input.begin(), network.input.end())}};
  const Json chosen = with_overrides({{"network", own}}, overrides)["network"]["input"];
  network.input = naming("overrides", [&] { return read_fields<Shape>(chosen, "network.input"); });
  const auto* patches = network.layers[0].config.get_if<Conv2D>();
  auto* sequence = network.layers[1].config.get_if<Reshape>();
  if (patches != nullptr && sequence != nullptr && !overrides.empty()) {
    const Shape grid = Graph::of({.chain = {*patches}, .inputs = {network.input}}).output();
    sequence->shape = {grid[0], grid[1] * grid[2]};
  }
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

Model model_to_fine_tune(const ProposeOptions& options) {
  if (is_published_config(options.out)) {
    throw InputError(
        options.out.string() +
        ": the config would replace the settings of a published model; give it another name");
  }
  if (options.pretrained.extension() != ".onnx")
    return read_model_without_tensors(options.pretrained);
  throw InputError(
      options.pretrained.string() +
      ": first convert it, with import_onnx(onnx, model, {.for_fine_tuning = true}) of "
      "<lamina/converters.hpp>, and give that model");
}

/// A ViT's positions are resized as they are loaded, but no other weights can be.
void require_weights_to_fit(const Graph& model, const Graph& graph) {
  for (const Layer& layer : graph.layers().first(graph.layers().size() - 1)) {
    const Layer& original = model.layers()[layer.index];
    if (std::ranges::equal(layer.parameters, original.parameters, {}, &ParameterSpec::shape,
                           &ParameterSpec::shape) ||
        PositionResizer::between(model, layer, graph)) {
      continue;
    }
    throw InputError(fmt::format(
        "overrides: network.input is {}, but the weights of the layer \"{}\" are for {}; keep that",
        to_string(graph.input()), printable(layer.name), to_string(model.input())));
  }
}

/// As a converted classifier of photos is, whose file has no place for its preprocessing.
bool seems_made_for_imagenet(const Model& model) {
  const Shape& input = model.network.input;
  return model.progress.iteration == 0 && input[0] == 3 &&
         (model.class_names.size() == 1000 || input[1] >= 224);
}

/// Links are kept, because Hugging Face's cache links a model's files to blobs without names.
std::string weights_in_config(const ProposeOptions& options) {
  const std::filesystem::path& path = options.pretrained;
  if (std::error_code ignored; !std::filesystem::is_symlink(path, ignored)) {
    return path_in_config(path, options);
  }
  const std::filesystem::path folder = path_in_config(path.parent_path() / ".", options);
  return (folder / path.filename()).lexically_normal().string();
}

/// Small batches of other pictures would move the statistics that the later weights were made for,
/// which loses more than unfreezing gains.
void keep_batch_norms_frozen(NetworkConfig& network) {
  for (LayerEntry& layer : network.layers) {
    layer.wiring.frozen = layer.config.get_if<BatchNorm>() != nullptr;
  }
}

void propose_unfreezing(Draft& draft, const NetworkConfig& network, Index batches) {
  const Index epochs = std::clamp<Index>(ceil_div(80, batches), 3, 10);
  Json schedule = updater_for(batches, epochs, 0.00001)["learning_rate"];
  schedule.erase("final");
  schedule.update({{"unit", "iteration"}, {"warmup_iterations", std::min<Index>(batches, 200)}});
  draft.training["unfreeze"] = {{"epochs", epochs}, {"learning_rate", schedule}};
  draft.lines.push_back(
      fmt::format("then all layers{} train for {} epochs, with augmentation; each takes about "
                  "three such passes",
                  has_layer_of<BatchNorm>(network) ? " but the batch norms" : "", epochs));
}

}  // namespace

Pretrained::Pretrained(const ProposeOptions& options) : model_(model_to_fine_tune(options)) {
  const std::string path = options.pretrained.string();
  if (!is_picture(input())) {
    throw InputError(fmt::format(
        "{}: its input is {}, which is no grey or colour image; give a model for images", path,
        to_string(input())));
  }
  const Graph graph(model_.network);
  const auto body = graph.layers().first(graph.layers().size() - 1);
  if (std::ranges::all_of(body, [](const Layer& layer) { return layer.parameters.empty(); })) {
    throw InputError(path + ": it has no weights but its head's; do without a pretrained model");
  }
  if (is_mean_of_branches(model_.network)) {
    throw InputError(path +
                     ": it is an ensemble or a mirrored model, so a new head would see only "
                     "its logits; give a plain model");
  }
}

void Pretrained::propose(Draft& draft, Index classes, Index batch_size, Index batches,
                         const ProposeOptions& options) const {
  // A head alone learns in a few hundred steps.
  const Index epochs = std::clamp<Index>(ceil_div(400, batches), 10, 40);
  const Graph graph(with_chosen_input(model_.network, options.overrides));
  require_weights_to_fit(Graph(model_.network), graph);
  // As in logistic regression, the penalty counts for less with each further example.
  const double l2 = rounded(std::min(12 / static_cast<double>(batch_size * batches), 0.1));
  NetworkConfig network = with_new_head(graph, classes, l2);
  if (options.unfreeze) keep_batch_norms_frozen(network);
  propose_body(draft, network, options);
  draft.network["updater"] = updater_for(batches, epochs, 0.01);
  draft.training.update(
      {{"batch_size", batch_size}, {"epochs", epochs}, {"frozen_cache_mib", frozen_cache_mib}});
  draft.lines.push_back(fmt::format(
      "pretrained: {} layers, frozen through {}; a new head learns from their outputs, which one "
      "pass over the images gives",
      graph.layers().size() - 1, printable(network.frozen_through)));
  draft.findings["frozen_through"] = network.frozen_through;
  if (options.unfreeze) return propose_unfreezing(draft, network, batches);
  draft.lines.emplace_back(
      "for a new config whose run then trains all layers, which takes far longer, set unfreeze");
}

void Pretrained::propose_body(Draft& draft, const NetworkConfig& network,
                              const ProposeOptions& options) const {
  draft.network = without_defaults(parse_json(network.to_json()));
  draft.training["weights"] = weights_in_config(options);
  for (const std::string& notice : model_.notices) draft.lines.push_back(printable(notice));
  std::optional<ImagePreprocessing> images = model_.preprocessing.images;
  if (!images && seems_made_for_imagenet(model_)) {
    images = rescaled(imagenet_preprocessing(), usual_side, input());
    draft.lines.emplace_back(
        "the model records no preprocessing, so ImageNet's usual one is guessed; if it expects "
        "another, set data.images.mean and data.images.std");
  } else if (!images) {
    draft.lines.emplace_back(
        "the model records no preprocessing; if it expects normalised pixels, set data.images.mean "
        "and data.images.std, and for torchvision's crop set data.images.crop_rounding to "
        "\"torchvision\"");
    return;
  }
  Json preprocessing;
  write_fields(Preprocessing{.images = rescaled(*images, {input()[1], input()[2]}, network.input)},
               preprocessing);
  draft.data["images"].update(preprocessing["images"]);
}

}  // namespace lamina::training
