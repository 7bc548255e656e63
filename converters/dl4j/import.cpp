#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include <lamina/layers.hpp>
#include "converters/dl4j/archive.hpp"
#include "converters/dl4j/normaliser.hpp"
#include "converters/dl4j/stream.hpp"
#include "converters/dl4j/training.hpp"
#include "converters/model_output.hpp"
#include "converters/task.hpp"
#include "core/limits.hpp"
#include "nn/model/weights.hpp"
#include "optim/updater.hpp"

namespace lamina::converters {
namespace {

/// One tensor in the row of all parameters.
struct Part {
  const SavedLayer* layer;
  std::string_view name;
  Shape shape;
  bool is_statistic = false;
};

void check_input(const SavedLayer& layer, const Shape& input) {
  const bool is_flattened = layer.is<Dense, Output>();
  if (layer.image && *layer.image != input &&
      !(is_flattened && input.rank() == 1 && layer.image->elements() == input.elements())) {
    throw InputError(fmt::format("its preprocessor takes {}, but its input is {}",
                                 to_string(*layer.image), to_string(input)));
  }
  if (!layer.is<Conv2D, Dense, Output, BatchNorm>()) return;
  const Index width = is_flattened ? input.elements() : input[0];
  const Index saved =
      layer.source.get_or(layer.is<BatchNorm>() ? "nout" : "nin", width, size_from_zero);
  if (saved != width) {
    throw InputError(
        fmt::format("it takes {} inputs, but its input is {}", saved, to_string(input)));
  }
}

void add_layer(SavedLayer& layer, Draft& draft) {
  check_input(layer, draft.shape_of(draft.last()));
  if (layer.dropout > 0) draft.add(layer.name + "_dropout", Dropout{layer.dropout}, {draft.last()});
  layer.index = draft.add(layer.name, layer.config, {draft.last()});
  const Layer& added = draft.layer(layer.index);
  if (added.activation == Activation::softmax && added.output_shape.rank() != 1) {
    throw InputError("its softmax is over an image, where Lamina's runs along another axis");
  }
}

std::vector<Part> parts_of(const std::vector<SavedLayer>& layers, const Draft& draft) {
  std::vector<Part> parts;
  for (const SavedLayer& layer : layers) {
    const std::size_t first = parts.size();
    for (const ParameterSpec& spec : draft.layer(layer.index).parameters) {
      if (spec.is_statistic || is_trained(layer)) {
        parts.push_back({&layer, spec.name, spec.shape, spec.is_statistic});
      }
    }
    // A convolution's bias comes before its weight.
    if (layer.is<Conv2D>()) std::ranges::reverse(std::span(parts).subspan(first));
  }
  return parts;
}

Index count_values(std::span<const Part> parts) {
  Index count = 0;
  for (const Part& part : parts) count += part.shape.elements();
  return count;
}

Tensor read_row(const Archive& archive, const char* entry, Index count) {
  const std::string bytes = archive.read(entry, array_bytes(count));
  return naming(entry, [&] {
    Tensor row = JavaStream(bytes).row();
    if (row.size() != count) {
      throw InputError(fmt::format("it has {} values, but the layers need {}; save the model again",
                                   row.size(), count));
    }
    return row;
  });
}

/// Hands out a row a tensor at a time. A dense weight's [in, out] by columns is our [out, in].
class Cutter {
 public:
  explicit Cutter(TensorView row) : row_(row) {}

  Tensor next(const Shape& shape) {
    return reshaped(row_.rows(std::exchange(done_, done_ + shape.elements()), shape.elements()),
                    shape);
  }

 private:
  TensorView row_;
  Index done_ = 0;
};

Tensor variance_from_log_std(TensorView logarithms) {
  Tensor variances(logarithms, DType::float64);
  for (double& value : variances.values<double>()) value = std::pow(10, 2 * value);
  return variances;
}

Tensor filled(const Shape& shape, double value) {
  return {shape, std::vector<double>(shape.elements(), value)};
}

void set_parameters(std::span<const Part> parts, TensorView row, Draft& draft) {
  Cutter cutter(row);
  for (const auto& [layer, name, shape, is_statistic] : parts) {
    Tensor values = cutter.next(shape);
    if (name == "running_var" && layer->source.get_or("useLogStd", false)) {
      values = variance_from_log_std(values);
    }
    draft.set(layer->index, name, std::move(values));
    if (is_trained(*layer)) continue;
    draft.set(layer->index, "weight", filled(shape, layer->source.get_or("gamma", 1.0)));
    draft.set(layer->index, "bias", filled(shape, layer->source.get_or("beta", 0.0)));
  }
}

/// Runs of neighbouring parameters with equal updaters. Statistics have none, and so end a run.
std::vector<std::vector<Part>> blocks_of(std::span<const Part> parts, const Draft& draft) {
  const auto factor = [&](const Part& part) {
    return draft.model().network.layers[part.layer->index].wiring.learning_rate_factor;
  };
  std::vector<std::vector<Part>> blocks;
  const Part* before = nullptr;
  for (const Part& part : parts) {
    const bool goes_on =
        before != nullptr && !before->is_statistic && factor(*before) == factor(part);
    before = &part;
    if (part.is_statistic) continue;
    if (!goes_on) blocks.emplace_back();
    blocks.back().push_back(part);
  }
  return blocks;
}

void set_state(const Archive& archive, std::span<const Part> parts, Draft& draft) {
  Model& model = draft.model();
  // Adam keeps a block's means, and then its mean squares.
  const auto names = state_names(model.network.updater);
  const std::vector<std::string_view> slots(names.rbegin(), names.rend());
  const std::vector<std::vector<Part>> blocks = blocks_of(parts, draft);
  Index count = 0;
  for (const auto& block : blocks) count += count_values(block) * std::ssize(slots);

  const auto* rms_prop = std::get_if<RmsProp>(&model.network.updater);
  const bool is_saved = archive.has("updaterState.bin");
  if (count == 0 || (!is_saved && rms_prop == nullptr)) return;
  // Deeplearning4j's RmsProp starts from epsilon, and not from zero.
  const Tensor row =
      is_saved ? read_row(archive, "updaterState.bin", count) : filled({count}, rms_prop->eps);
  Cutter cutter(row);
  for (const auto& block : blocks) {
    for (const std::string_view slot : slots) {
      for (const Part& part : block) {
        const std::string name =
            fmt::format("{}.{}", draft.layer(part.layer->index).name, part.name);
        model.tensors[state_name({.name = name}, slot)] = {cutter.next(part.shape),
                                                           model.network.dtype};
      }
    }
  }
}

void set_training(const Settings& network, const SavedTraining& training,
                  const std::vector<SavedLayer>& layers, Model& model) {
  model.network.updater = training.updater;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    model.network.layers[layers[i].index].wiring.learning_rate_factor =
        training.learning_rate_factors[i];
  }
  model.progress = {network.get_or<Index>("iterationCount", 0, size_from_zero),
                    network.get_or<Index>("epochCount", 0, size_from_zero)};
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
  for (SavedLayer& layer : layers) {
    auto* head = layer.config.get_if<Output>();
    if (head == nullptr || !options.weights_only || !options.task) continue;
    head->loss = loss_for(head->activation, head->n_out, options.task, findings);
  }

  // The precision is that of the coefficients, which are read once their number is known.
  Draft draft(options.input ? *options.input : infer_input(layers), DType::float64);
  if (archive.has("normalizer.bin")) {
    const std::string bytes = archive.read("normalizer.bin", limits::normaliser_bytes);
    naming("normalizer.bin", [&] { add_normaliser(bytes, draft, findings); });
  }
  for (SavedLayer& layer : layers) {
    naming(options.input
               ? fmt::format("with the input shape {}, {}", to_string(*options.input), layer.place)
               : layer.place,
           [&] { add_layer(layer, draft); });
  }
  const std::vector<Part> parts = parts_of(layers, draft);
  const Tensor coefficients = read_row(archive, "coefficients.bin", count_values(parts));
  Model& model = draft.model();
  model.network.seed = seed_of(layers.front().conf);
  model.network.dtype = coefficients.dtype();
  for (auto& item : model.tensors) item.second = Tensor(item.second, model.network.dtype);
  set_parameters(parts, coefficients, draft);
  if (!options.weights_only) {
    set_training(network, training, layers, model);
    set_state(archive, parts, draft);
  }
  Model finished = std::move(draft).finish();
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
