#include <fmt/core.h>

#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include <lamina/layers.hpp>
#include "converters/dl4j/archive.hpp"
#include "converters/dl4j/assembly.hpp"
#include "converters/dl4j/normaliser.hpp"
#include "converters/dl4j/parameters.hpp"
#include "converters/dl4j/training.hpp"
#include "converters/model_output.hpp"
#include "converters/task.hpp"
#include "core/limits.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::converters {
namespace {

void set_training(const Settings& network, const SavedTraining& training,
                  const std::vector<SavedLayer>& layers, Draft& draft, Findings& findings) {
  Model& model = draft.model();
  model.network.updater = training.updater;
  model.network.truncated_backprop = training.truncated_backprop;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Index last = layers[i].index;
    for (Index part = layers[i].depthwise ? last - 1 : last; part <= last; ++part) {
      model.network.layers[part].wiring.learning_rate_factor = training.learning_rate_factors[i];
    }
  }
  model.progress = {network.get_or<Index>("iterationCount", 0, size_from_zero),
                    network.get_or<Index>("epochCount", 0, size_from_zero)};
  if (layers.back().is_rnn_output()) sum_loss_over_steps(draft, findings);
  if (layers.back().is<LossLayer>()) sum_loss_over_pixels(layers.back(), draft, findings);
  if (training.truncated_backprop == 0) return;
  try {
    (void)Graph(model.network);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}; a weights-only import leaves TruncatedBPTT out", error.what()));
  }
}

/// 0 if the loss is a sum over all steps, whose number then matters.
Index usual_steps(const Settings& network, const SavedLayer& last, bool weights_only) {
  if (last.is_rnn_output() && !weights_only && !truncates(network)) return 0;
  return network.get_or<Index>("tbpttFwdLength", 20, size_from_zero);
}

void notice_layouts(const SavedLayer& layer, Findings& findings) {
  if (has_embedding_bias(layer)) {
    findings.notice(
        "the embedding's bias is added to each of its rows, and no longer trains by itself");
  }
  if (has_kernel_first(layer)) {
    findings.notice(
        "1-D convolutions' weights are read in the order of 1.0.0-M1 and later; 1.0.0-beta7 saves "
        "the same settings with another order, so if it wrote the file, delete those layers' "
        "rnnDataFormat from configuration.json and convert it again");
  }
}

void choose_loss(Draft& draft, TaskKind task, Findings& findings) {
  const Layer& last = draft.layer(draft.last());
  LayerConfig config = last.config;
  const auto set = [&](auto* settings) {
    if (settings == nullptr) return;
    settings->loss = loss_for(last.activation, last.output_shape[0], task, findings);
  };
  set(config.get_if<Output>());
  set(config.get_if<LossLayer>());
  draft.change(last.index, config);
}

/// Java's seeds are signed.
std::uint64_t seed_of(const Settings& conf) {
  const bool is_given = conf.has("seed") && conf.json()["seed"].is_number_integer();
  return is_given ? conf.json()["seed"].get<std::uint64_t>() : 0;
}

Model model_of(const Archive& archive, const ImportOptions& options, Findings& findings) {
  const std::string text = archive.read("configuration.json", limits::json_bytes);
  const Json json = naming("configuration.json", [&] { return parse_json(text); });
  const Settings network(json, "");
  std::vector<SavedLayer> layers = read_layers(network, findings);
  read_dropout(layers, findings, options.weights_only);
  const SavedTraining training =
      options.weights_only ? SavedTraining{} : read_training(network, layers, findings);
  findings.throw_refusals("save the model without them");

  // The precision is that of the coefficients, which are read once their number is known.
  const Index steps = usual_steps(network, layers.back(), options.weights_only);
  Draft draft(input_for(layers, options.input, steps, findings), DType::float64);
  if (archive.has("normalizer.bin")) {
    const std::string bytes = archive.read("normalizer.bin", limits::normaliser_bytes);
    naming("normalizer.bin", [&] { add_normaliser(bytes, draft, findings); });
  }
  for (SavedLayer& layer : layers) {
    naming(options.input
               ? fmt::format("with the input shape {}, {}", to_string(*options.input), layer.place)
               : layer.place,
           [&] { add_saved_layer(layer, draft, findings); });
    notice_layouts(layer, findings);
  }
  if (options.weights_only && options.task) choose_loss(draft, *options.task, findings);
  read_parameters(archive, layers, draft);
  draft.model().network.seed = seed_of(layers.front().conf);
  if (!options.weights_only) {
    set_training(network, training, layers, draft, findings);
    read_updater_state(archive, layers, draft);
  }
  const Index last = draft.last();
  Model finished = std::move(draft).finish(last, findings);
  settle_task(finished, options.task);
  return finished;
}

}  // namespace
}  // namespace lamina::converters

namespace lamina {

Conversion import_deeplearning4j(const std::filesystem::path& zip,
                                 const std::filesystem::path& model, const ImportOptions& options) {
  converters::Findings findings;
  Model imported = naming(zip.string(), [&] {
    return converters::model_of(converters::Archive(zip), options, findings);
  });
  return converters::write_converted(std::move(imported), model, options.stored_as, findings);
}

}  // namespace lamina
