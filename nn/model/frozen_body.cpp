#include "nn/model/frozen_body.hpp"

#include <algorithm>
#include <utility>

#include <lamina/layers/dropout.hpp>
#include "nn/model/copies.hpp"
#include "nn/model/fit.hpp"
#include "nn/model/network_state.hpp"
#include "nn/model/weights.hpp"
#include "optim/updater.hpp"

namespace lamina {
namespace {

/// How many of the first layers do in every epoch what they did in the first.
Index count_fixed_layers(std::span<const Layer> layers) {
  Index count = 0;
  bool follows_random = false;
  for (const Layer& layer : layers.first(layers.size() - 1)) {
    const bool has_weights = !layer.parameters.empty();
    if (has_weights && !layer.is_frozen) break;
    // A program's own type may draw random numbers too.
    follows_random = !has_weights && (follows_random || layer.is_registered ||
                                      layer.built_in_type() == Dropout::type);
    if (!follows_random) count = layer.index + 1;
  }
  return count;
}

NetworkConfig head_config(const Graph& graph, Index end_of_body) {
  NetworkConfig config = graph.config();
  config.input = graph.layers()[end_of_body].output_shape;
  config.frozen_through.clear();
  config.layers.clear();
  for (const Layer& layer : graph.layers().subspan(end_of_body + 1)) {
    Wiring wiring{layer.name, {}, layer.is_frozen, layer.learning_rate_factor};
    for (const Index source : layer.inputs) {
      wiring.inputs.push_back(source == end_of_body ? "input" : graph.layers()[source].name);
    }
    config.layers.push_back({layer.config, std::move(wiring)});
  }
  return config;
}

/// The head's values that training moves, their updater's state and the progress.
void copy_training(const Engine& head, const Engine& from, Engine& to) {
  const Parameters& source = from.parameters();
  Parameters& target = to.parameters();
  for (const Parameters::Entry& entry : head.parameters().entries()) {
    if (entry.role == Parameters::Role::frozen) continue;
    const Parameters::Entry& theirs = source.at(entry.name);
    const Parameters::Entry& ours = target.at(entry.name);
    target.set_value(ours, source.value(theirs));
    if (entry.role != Parameters::Role::trained || !source.has_state()) continue;
    for (std::size_t slot = 0; slot < source.state_names().size(); ++slot) {
      target.set_state(ours, slot, source.state(theirs, slot));
    }
  }
  to.progress() = from.progress();
}

}  // namespace

std::optional<Index> end_of_frozen_body(const Graph& graph) {
  if (graph.config().truncated_backprop > 0) return std::nullopt;
  const std::span<const Layer> layers = graph.layers();
  const Index fixed = count_fixed_layers(layers);
  const Index first_weights =
      std::ranges::find_if(layers, [](const Layer& layer) { return !layer.parameters.empty(); }) -
      layers.begin();
  Index earliest_read = std::ssize(layers);
  for (Index end = std::ssize(layers) - 2; end >= first_weights; --end) {
    earliest_read = std::min(earliest_read, std::ranges::min(layers[end + 1].inputs));
    // A sequence that follows the input's length would have another shape in each batch.
    if (end < fixed && earliest_read == end && !layers[end].output_steps) return end;
  }
  return std::nullopt;
}

SplitNetwork::SplitNetwork(MultiLayerNetwork& whole, Index end_of_body)
    : whole_(whole),
      end_of_body_(end_of_body),
      head_(network_like(whole, head_config(engine_of(whole).graph(), end_of_body))) {}

Tensor SplitNetwork::body_outputs(const BatchView& batch) const {
  Engine& engine = engine_of(whole_);
  engine.check(batch);
  Tensor outputs(engine.output_shape(batch.features, end_of_body_), engine.graph().dtype());
  engine.infer({.batch = {batch.features, {}, {}, batch.lengths}, .output = outputs.bytes().data()},
               {.last_layer = end_of_body_});
  return outputs;
}

bool SplitNetwork::fit(DataSetIterator& outputs, const FitOptions& options) {
  return fit_epochs(whole_, outputs, options, this);
}

const MultiLayerNetwork& SplitNetwork::head_of(const MultiLayerNetwork& model) {
  copy_values(model, head_);
  state_of(head_).task = model.task();
  state_of(head_).preprocessing.thresholds = model.preprocessing().thresholds;
  head_.copy_from_leader();
  return head_;
}

double SplitNetwork::score(const DataSet& outputs) {
  copy_values(whole_, head_);
  return head_.score(outputs);
}

NamedTensors SplitNetwork::trained_tensors(const MultiLayerNetwork& model) const {
  NamedTensors tensors = tensors_of(engine_of(head_));
  for (const std::string& name : head_.parameter_names()) tensors[name] = model.parameter(name);
  return tensors;
}

// The body cannot drift apart on ranks, so only the head is sent.
void SplitNetwork::start_epoch() {
  Engine& head = engine_of(head_);
  copy_training(head, engine_of(whole_), head);
  (void)head_of(whole_);
  state_of(whole_).task = head_.task();
  copy_training(head, head, engine_of(whole_));
}

std::optional<IterationReport> SplitNetwork::try_step(const BatchView& outputs) {
  Engine& head = engine_of(head_);
  // A listener may have changed the rate or its factor.
  head.set_learning_rate(learning_rate_in(whole_.config().updater));
  head.progress() = engine_of(whole_).progress();
  const std::optional<IterationReport> report = state_of(head_).solver.try_step(outputs);
  copy_training(head, head, engine_of(whole_));
  return report;
}

NetworkConfig unfrozen(NetworkConfig config, const LearningRate& rate) {
  config.frozen_through.clear();
  std::visit([&](auto& updater) { updater.learning_rate = rate; }, config.updater);
  return config;
}

void unfreeze(MultiLayerNetwork& network, const LearningRate& rate) {
  network.release_memory();
  MultiLayerNetwork thawed = network_like(network, unfrozen(network.config(), rate));
  copy_values(network, thawed);
  hand_over(network, std::move(thawed));
}

}  // namespace lamina
