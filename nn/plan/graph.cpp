#include "nn/plan/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "core/limits.hpp"
#include "core/text.hpp"
#include "nn/config/config_json.hpp"
#include "optim/updater.hpp"

namespace lamina {
namespace {

using Names = std::map<std::string, Index, std::less<>>;

std::string name_at(const NetworkConfig& config, std::size_t index) {
  const std::string& name = config.layers[index].wiring.name;
  return name.empty() ? std::to_string(index) : name;
}

void check_counts(const NetworkConfig& config) {
  check_layer_count(config.layers.size());
  std::size_t connections = 0;
  for (const LayerEntry& entry : config.layers) {
    connections += std::max<std::size_t>(entry.wiring.inputs.size(), 1);
    if (entry.wiring.name.size() > limits::name_bytes) {
      throw InputError(fmt::format("network.layers[{}].name: past the limit of {} bytes",
                                   &entry - config.layers.data(), limits::name_bytes));
    }
  }
  if (connections > limits::connections) {
    throw InputError(fmt::format("network.layers: past the limit of {} inputs among all layers",
                                 limits::connections));
  }
}

void claim_name(const Layer& layer, Names& names) {
  // Model files keep the updater's state under "updater.".
  if (layer.name == "input" || (layer.name + ".").starts_with("updater.")) {
    throw InputError(fmt::format("the name \"{}\" is reserved; choose another", layer.name));
  }
  if (const auto [owner, is_new] = names.emplace(layer.name, layer.index); !is_new) {
    throw InputError(fmt::format("layer {} already has the name \"{}\"; choose another",
                                 owner->second, layer.name));
  }
}

Index find_input(const std::string& name, const Names& earlier, const NetworkConfig& config) {
  if (const auto found = earlier.find(name); found != earlier.end()) return found->second;
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    if (name_at(config, i) != name) continue;
    throw InputError(fmt::format(
        "\"inputs\" takes earlier layers only, but \"{}\" is network.layers[{}]; move it up", name,
        i));
  }
  std::vector<std::string_view> names;
  for (const auto& entry : earlier) names.emplace_back(entry.first);
  throw InputError("\"inputs\" takes earlier layers only: " + unknown_name("layer", name, names));
}

/// A layer that names no input reads the one before it.
std::vector<Index> find_inputs(const std::vector<std::string>& sources, Index reader,
                               const Names& earlier, const NetworkConfig& config) {
  if (sources.empty()) return {reader == 0 ? network_input : reader - 1};
  std::vector<Index> inputs;
  inputs.reserve(sources.size());
  for (const std::string& source : sources) inputs.push_back(find_input(source, earlier, config));
  return inputs;
}

Index count_frozen_layers(const NetworkConfig& config) {
  if (config.frozen_through.empty()) return 0;
  std::vector<std::string> names;
  while (names.size() < config.layers.size()) {
    names.push_back(name_at(config, names.size()));
    if (names.back() == config.frozen_through) return std::ssize(names);
  }
  const std::vector<std::string_view> known(names.begin(), names.end());
  throw InputError(fmt::format("network.frozen_through: {}",
                               unknown_name("layer", config.frozen_through, known)));
}

}  // namespace

void check_layer_count(std::size_t count) {
  if (count > limits::layers) {
    throw InputError(fmt::format("network.layers: past the limit of {} layers", limits::layers));
  }
}

void check_example_size(const Shape& shape) {
  if (shape.elements() > limits::example_values) {
    throw InputError(
        fmt::format("{} is past the limit of 2^31 - 1 values for one example", to_string(shape)));
  }
}

Shape output_shape_at(const Layer& layer, Index steps) {
  if (!layer.output_steps) return layer.output_shape;
  return {layer.output_shape[0], (*layer.output_steps)(steps)};
}

std::string place_of(const Layer& layer) {
  const bool is_named = layer.name != std::to_string(layer.index);
  return fmt::format("network.layers[{}] ({}{})", layer.index, layer.config.type(),
                     is_named ? fmt::format(" \"{}\"", layer.name) : "");
}

Graph::Graph(NetworkConfig config) : config_(std::move(config)), inputs_{config_.input} {
  check_counts(config_);
  check_values(config_, "network");
  if (leaves_input_out(config_)) {
    throw InputError(
        "network: the key \"input\" is missing; add it, or let a table or an array in data.train "
        "decide it, in a whole run or through with_input_from_data");
  }
  naming("network.input", [&] { check_example_size(input()); });

  const Index frozen_layers = count_frozen_layers(config_);
  Names names{{"input", network_input}};
  for (const auto& [settings, wiring] : config_.layers) {
    const Index index = std::ssize(layers_);
    Layer layer{.name = name_at(config_, index),
                .index = index,
                .config = settings,
                .is_frozen = wiring.frozen || index < frozen_layers,
                .learning_rate_factor = wiring.learning_rate_factor};
    naming(place_of(layer), [&, &sources = wiring.inputs] {
      layer.inputs = find_inputs(sources, index, names, config_);
      claim_name(layer, names);
      add(std::move(layer));
    });
  }
  check_ends();
  naming("network.truncated_backprop", [&] { check_truncation(); });
}

Graph Graph::of(const Fragment& fragment) {
  Graph graph;
  graph.config_.dtype = fragment.dtype;
  graph.config_.seed = fragment.seed;
  graph.config_.input = fragment.inputs.at(0);
  graph.inputs_ = fragment.inputs;
  std::vector<Index> sources;
  for (const Shape& input : fragment.inputs) {
    check_example_size(input);
    sources.push_back(network_input - std::ssize(sources));
  }
  for (const LayerConfig& settings : fragment.chain) {
    const Index index = std::ssize(graph.layers_);
    graph.add({.name = std::to_string(index),
               .index = index,
               .config = settings,
               .inputs = std::exchange(sources, {index}),
               .is_frozen = fragment.is_frozen});
  }
  return graph;
}

void Graph::add(Layer layer) {
  for (const Index source : layer.inputs) {
    const bool is_layer = source >= 0;
    layer.input_shapes.push_back(is_layer ? layers_[source].output_shape
                                          : inputs_[network_input - source]);
    layer.input_names.push_back(name_of_source(source));
    if (is_layer) ++readers_[source];
  }
  const LayerType type = layer_type(layer.config.type());
  layer.is_registered = type.is_registered;
  type.resolve(layer, config_.defaults);
  check_example_size(layer.output_shape);
  follow_steps(layer);
  note_reader_of_input(layer);
  layers_.push_back(std::move(layer));
  readers_.push_back(0);
}

void Graph::follow_steps(Layer& layer) const {
  for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
    std::optional<StepMap>& steps = layer.input_steps.emplace_back();
    if (layer.inputs[i] >= 0) {
      steps = layers_[layer.inputs[i]].output_steps;
    } else if (layer.reads_ids() || is_sequence(layer.input_shapes[i])) {
      steps.emplace();
    }
  }
  for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
    // A sequence that was made from flat features has all its steps, and so must any beside it.
    if (is_sequence(layer.input_shapes[i]) && !layer.input_steps[i])
      layer.reach = StepReach::fixed_steps;
  }
  const std::optional<StepMap> before = layer.input_steps.front();
  if (!before || !is_sequence(layer.output_shape) || layer.reach == StepReach::fixed_steps) return;
  if (before->divisor * layer.step_change.divisor > limits::example_values) {
    throw InputError("the product of the strides up to here is past the limit of 2^31 - 1");
  }
  layer.output_steps = before->then(layer.step_change);
}

void Graph::note_reader_of_input(const Layer& layer) {
  if (std::ranges::min(layer.inputs) >= 0) return;
  if (!layers_.empty() && layer.reads_ids() != (vocabulary_ > 0)) {
    throw InputError(
        "an embedding reads the network's input as ids, so no other type of layer may read it; "
        "name an embedding in \"inputs\"");
  }
  vocabulary_ = layers_.empty() ? layer.vocabulary : std::min(vocabulary_, layer.vocabulary);
}

Index Graph::steps() const {
  if (vocabulary_ > 0) return input()[0];
  return is_sequence(input()) ? input()[1] : 0;
}

const Layer* Graph::first_reaching(StepReach reach) const {
  const auto found = std::ranges::find_if(layers_, [&](const Layer& layer) {
    return layer.reach >= reach &&
           std::ranges::any_of(layer.input_steps, [](const auto& map) { return map.has_value(); });
  });
  return found == layers_.end() ? nullptr : &*found;
}

Graph Graph::at_steps(Index steps) const {
  Graph graph;
  graph.config_ = config_;
  for (const Shape& input : inputs_) {
    const Shape flat = vocabulary_ > 0 ? Shape{steps} : input;
    graph.inputs_.push_back(is_sequence(input) ? Shape{input[0], steps} : flat);
  }
  graph.config_.input = graph.inputs_.front();
  check_example_size(graph.input());
  for (const Layer& layer : layers_) {
    naming(place_of(layer), [&] {
      graph.add({.name = layer.name,
                 .index = layer.index,
                 .config = layer.config,
                 .inputs = layer.inputs,
                 .is_frozen = layer.is_frozen,
                 .learning_rate_factor = layer.learning_rate_factor});
    });
    graph.layers_.back().parameters = layer.parameters;  // a table of positions keeps its rows
  }
  return graph;
}

void Graph::require_causal() const {
  if (steps() == 0) {
    throw InputError(
        fmt::format("the network takes {}, which is no sequence; give network.input "
                    "two sizes, or start with an embedding",
                    to_string(input())));
  }
  if (const Layer* layer = first_reaching(StepReach::any_steps)) {
    throw InputError(fmt::format(
        "{} needs the whole sequence; a state can stand for the earlier steps of recurrent layers "
        "that are not bidirectional, of causal attention, and of a causal conv1d with a stride of "
        "1",
        place_of(*layer)));
  }
  for (const Layer& layer : layers_) {
    if (is_sequence(layer.input_shapes.front()) && !layer.input_steps.front()) {
      throw InputError(fmt::format(
          "{} reads a sequence whose steps are not the input's, so no state can carry it on; give "
          "the network whole sequences",
          place_of(layer)));
    }
  }
}

void Graph::check_truncation() const {
  if (config_.truncated_backprop == 0) return;
  require_causal();
  for (const Layer& layer : layers_) {
    if (layer.stores_steps) {
      throw InputError(
          fmt::format("{} reads every earlier step, so it cannot train on parts; leave the key "
                      "out, and cut the "
                      "sequences themselves",
                      place_of(layer)));
    }
    if (layer.couples_examples && !layer.is_frozen && !is_sequence(output())) {
      throw InputError(
          fmt::format("{} would take its statistics from the last part alone, since there is one "
                      "label for each "
                      "sequence; use layer_norm, or leave the key out",
                      place_of(layer)));
    }
  }
}

std::string Graph::name_of_source(Index source) const {
  if (source >= 0) return layers_[source].name;
  return inputs_.size() == 1 ? "input" : fmt::format("input {}", network_input - source);
}

const Layer& Graph::layer_named(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Layer& layer : layers_) {
    if (layer.name == name) return layer;
    names.emplace_back(layer.name);
  }
  throw InputError(unknown_name("layer", name, names));
}

void Graph::set_learning_rate(const LearningRate& rate) {
  Updater updater = config_.updater;
  std::visit([&](auto& chosen) { chosen.learning_rate = rate; }, updater);
  check_values(updater, "network.updater");
  config_.updater = std::move(updater);
}

void Graph::check_ends() const {
  if (layers_.empty() || !layers_.back().loss) {
    throw InputError(
        "network.layers: the last layer must be an output layer or a loss; end the list with "
        "{\"type\": \"output\", \"n_out\": <the number of classes>}");
  }
  for (const Layer& layer : layers().first(layers_.size() - 1)) {
    if (layer.loss) {
      throw InputError(place_of(layer) +
                       (layer.parameters.empty()
                            ? ": only the last layer may be a loss; move it to the end"
                            : ": only the last layer may be an output; make it dense"));
    }
    if (readers_[layer.index] == 0) {
      throw InputError(
          fmt::format("{}: no layer reads its output of {}; remove it, or name it in a later "
                      "layer's \"inputs\"",
                      place_of(layer), to_string(layer.output_shape)));
    }
  }
}

}  // namespace lamina
