#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include <lamina/summary.hpp>
#include "core/half.hpp"
#include "core/json.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "nn/model/network_state.hpp"
#include "nn/plan/evaluation_batch.hpp"
#include "nn/plan/memory_need.hpp"
#include "nn/plan/plan.hpp"

namespace lamina {
namespace {

LayerSummary summarise_layer(const Layer& layer) {
  LayerSummary summary{.name = layer.name,
                       .type = std::string(layer.config.type()),
                       .activation = std::string(name_of(layer.activation)),
                       .output_shape = layer.output_shape,
                       .flops = layer.flops};
  for (const ParameterSpec& spec : layer.parameters) {
    if (!spec.is_statistic) summary.parameters += spec.shape.elements();
  }
  return summary;
}

std::vector<LayerSummary> summarise_steps(const Blueprint& blueprint, const Plan& plan) {
  std::vector<LayerSummary> layers;
  for (const Step& step : plan.steps) {
    for (Index i = step.layers.begin; i < step.layers.end; ++i) {
      LayerSummary& layer = layers.emplace_back(summarise_layer(blueprint.graph.layers()[i]));
      layer.helper = step.backend->name();
      layer.algorithm = algorithm_of(blueprint.graph, step, i);
      layer.declined = blueprint.assignments[i].passed_over;
    }
  }
  return layers;
}

std::vector<std::pair<std::string, std::string>> backends_in_use(const Blueprint& blueprint) {
  std::vector<std::pair<std::string, std::string>> backends;
  for (const Layer& layer : blueprint.graph.layers()) {
    const Backend& backend = *blueprint.assignments[layer.index].backend;
    const auto is_it = [&](const auto& known) { return known.first == backend.name(); };
    if (std::ranges::none_of(backends, is_it)) {
      backends.emplace_back(backend.name(), backend.description());
    }
  }
  return backends;
}

std::vector<std::string> precision_notes_of(const Blueprint& blueprint) {
  std::vector<std::string> notes;
  if (blueprint.precision == Precision::full) return notes;
  for (const Layer& layer : blueprint.graph.layers()) {
    const Backend& backend = *blueprint.assignments[layer.index].backend;
    const std::string reason = backend.why_no_gain(blueprint.precision);
    if (reason.empty() || layer.parameters.empty()) continue;
    std::string note =
        fmt::format("no gain in speed on the {} back end: {}", backend.name(), reason);
    if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
  }
  return notes;
}

MemoryNeed need_to_predict(const Blueprint& blueprint, Index batch) {
  const Graph& graph = blueprint.graph;
  const auto [parts, side_by_side] = InferenceParts(blueprint).of(batch, graph.input().elements());
  MemoryNeed need = memory_need(
      blueprint, make_plan(blueprint, {.batch = parts[0].size(), .on_one_thread = side_by_side}));
  if (side_by_side) need.workspace *= std::min<Index>(blueprint.threads, parts.count());
  need.features = bytes_of(batch * graph.input().elements(), graph.dtype());
  return need;
}

/// A run ends with an evaluation, whose larger batches can need more than a small network's steps.
std::size_t peak_of_run(const Blueprint& blueprint, const MemoryNeed& to_train) {
  const MemoryNeed to_evaluate = need_to_predict(
      blueprint, evaluation_batch(blueprint.graph.input().elements(), least_batch(blueprint)));
  return std::max(to_train.total(), to_evaluate.total() + to_train.updater_state);
}

NetworkSummary summarise(const Blueprint& blueprint, Index batch) {
  if (batch < 1) {
    throw InputError(fmt::format("the batch size is {}; give one of at least 1", batch));
  }
  const Plan training = make_plan(blueprint, training_key(blueprint.graph, batch));
  const MemoryNeed to_train = memory_need(blueprint, training);
  NetworkSummary summary{.input = blueprint.graph.input(),
                         .dtype = blueprint.graph.dtype(),
                         .batch_size = batch,
                         .threads = blueprint.threads,
                         .backends = backends_in_use(blueprint),
                         .layers = summarise_steps(blueprint, training),
                         .memory = {.parameters = to_train.parameters,
                                    .training = peak_of_run(blueprint, to_train),
                                    .inference = need_to_predict(blueprint, batch).total(),
                                    .program = peak_resident_memory()},
                         .precision = blueprint.precision,
                         .precision_notes = precision_notes_of(blueprint)};
  for (const LayerSummary& layer : summary.layers) {
    summary.parameters += layer.parameters;
    summary.flops += layer.flops;
  }
  return summary;
}

std::string table_of_layers(const NetworkSummary& summary) {
  Table table({"layer", "type", "activation", "output", ">parameters", ">MFLOPs", "helper"});
  table.add({"input", "", "", to_string(summary.input)});
  for (const LayerSummary& layer : summary.layers) {
    table.add({layer.name, layer.type, layer.activation == "identity" ? "" : layer.activation,
               to_string(layer.output_shape), std::to_string(layer.parameters),
               layer.flops == 0 ? "" : fmt::format("{:.3f}", layer.flops / 1e6),
               layer.helper + (layer.algorithm.empty() ? "" : ", " + layer.algorithm)});
  }
  return table.to_text();
}

/// Each reason once, with the layers that it holds for.
std::string reasons_for_declining(const std::vector<LayerSummary>& layers) {
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const LayerSummary& layer : layers) {
    for (const std::string& reason : layer.declined) names_by_reason[reason].push_back(layer.name);
  }
  std::string text;
  for (const auto& [reason, names] : names_by_reason) {
    const std::string where =
        names.size() == layers.size() ? "any layer" : fmt::to_string(fmt::join(names, ", "));
    text += '\n';
    text += printable(fmt::format("not used:   {} (for {})", reason, where));
  }
  return text;
}

}  // namespace

std::string NetworkSummary::to_text() const {
  std::string text = fmt::format(
      "{}\n\n"
      "parameters: {} in {} ({})\n"
      "MFLOPs:     {:.3f} for one example's forward pass\n"
      "memory:     {} to train and {} to predict, at a batch of {}, beside {} for the program\n"
      "threads:    {}",
      table_of_layers(*this), parameters, to_string(dtype), format_bytes(memory.parameters),
      flops / 1e6, format_bytes(memory.training), format_bytes(memory.inference), batch_size,
      format_bytes(memory.program), threads);
  for (const auto& [name, description] : backends) {
    text += fmt::format("\n{:<11} {}", name + ":", description);
  }
  if (precision != Precision::full) text += fmt::format("\nprecision:  {}", name_of(precision));
  for (const std::string& note : precision_notes) text += "; " + note;
  return text + reasons_for_declining(layers);
}

std::string NetworkSummary::to_json() const {
  const auto sizes = [](const Shape& shape) { return std::vector(shape.begin(), shape.end()); };
  Json descriptions = Json::object();
  for (const auto& [name, description] : backends) descriptions[name] = description;
  Json rows = Json::array();
  for (const LayerSummary& layer : layers) {
    rows.push_back({{"name", layer.name},
                    {"type", layer.type},
                    {"activation", layer.activation},
                    {"output_shape", sizes(layer.output_shape)},
                    {"parameters", layer.parameters},
                    {"flops", layer.flops},
                    {"helper", layer.helper},
                    {"algorithm", layer.algorithm},
                    {"declined", layer.declined}});
  }
  return dump_json({{"input", sizes(input)},
                    {"dtype", to_string(dtype)},
                    {"precision", name_of(precision)},
                    {"precision_notes", precision_notes},
                    {"batch_size", batch_size},
                    {"threads", threads},
                    {"backends", descriptions},
                    {"layers", rows},
                    {"parameters", parameters},
                    {"flops", flops},
                    {"memory_bytes",
                     {{"parameters", memory.parameters},
                      {"training", memory.training},
                      {"inference", memory.inference},
                      {"program", memory.program}}}},
                   2);
}

NetworkSummary summary_of(const Config& config) {
  return summarise(Blueprint(config.network, config.runtime), config.training.batch_size);
}

NetworkSummary summary_of(const MultiLayerNetwork& network, Index batch_size) {
  return summarise(state_of(network).engine.blueprint(), batch_size);
}

std::string MultiLayerNetwork::summary() const { return summary_of(*this).to_text(); }

std::vector<LayerSummary> layer_summaries(const NetworkConfig& network) {
  const Graph graph(network);
  std::vector<LayerSummary> layers(graph.layers().size());
  std::ranges::transform(graph.layers(), layers.begin(), summarise_layer);
  return layers;
}

LayerSummary layer_summary(const NetworkConfig& network, std::string_view name) {
  return summarise_layer(Graph(network).layer_named(name));
}

}  // namespace lamina
