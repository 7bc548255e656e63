#include "validation/cases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include <lamina/error.hpp>
#include <lamina/layers/loss.hpp>
#include <lamina/layers/output.hpp>
#include "core/random.hpp"
#include "layers/builtin/batch_norm.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/weights.hpp"
#include "nn/runtime/batch.hpp"
#include "validation/kinks.hpp"
#include "validation/parts.hpp"
#include "validation/random_lengths.hpp"
#include "validation/recording.hpp"
#include "validation/scales.hpp"
#include "validation/trial.hpp"

namespace lamina {
namespace validation {
namespace {

Random random_for(const Graph& graph, Index number) {
  return Random(stream_key(graph.config().seed, Stream::synthetic_data, number));
}

DataSet synthetic_batch(const Graph& graph, Index examples, Index number) {
  Random random = random_for(graph, number);
  DataSet batch{random_features(graph, examples, random)};
  graph.task().targets(random_labels(graph, examples, random), graph.dtype(), batch.labels);
  return batch;
}

/// Their streams are apart from those of the batches.
Random random_lengths_for(const Graph& graph, Index number) {
  return random_for(graph, -2 - number);
}

DataSet synthetic_training_batch(const Graph& graph, Index examples, Index step) {
  DataSet batch = synthetic_batch(graph, examples, step + 1);
  if (step % 2 == 1 && updates_lazily(graph)) {
    // The other rows have momentum by now, and must not move.
    for (Index& id : batch.features.values<Index>()) id -= id % 2;
  }
  if (!takes_lengths(graph) || step % 3 == 2) return batch;
  Random random = random_lengths_for(graph, step + 1);
  const Index longest = step % 3 == 0 ? most_trained_steps(graph) : short_length(graph);
  return with_random_lengths(graph, std::move(batch), longest, random);
}

/// The padding's zeros must not win a maximum, which only negative values can show.
void make_shortest_negative(DataSet& batch) {
  const std::span<const Index> lengths = std::as_const(batch.lengths).values<Index>();
  const Index size = batch.features.shape().example().elements();
  const Index shortest = std::ranges::min_element(lengths) - lengths.begin();
  for (double& value : batch.features.values<double>().subspan(shortest * size, size)) {
    value = -1 - std::abs(value);
  }
}

void draw(Engine& engine, std::uint64_t seed) {
  Parameters& parameters = engine.parameters();
  parameters.initialise(seed);
  Random random(stream_key(seed, Stream::synthetic_data, -1));
  for (const Parameters::Entry& entry : parameters.entries()) {
    const ParameterSpec& spec = *entry.spec;
    if (spec.deviation > 0) continue;
    parameters.set_value(entry, random.uniform_tensor(spec.shape, engine.graph().dtype(),
                                                      spec.mean - 0.2, spec.mean + 0.2));
  }
}

Recording record_forward(Engine& engine, const DataSet& batch) {
  return record(engine, {.batch = batch.size(), .mode = Mode::training}, batch);
}

/// Where every batch norm uses the batch's statistics.
Recording record_unfrozen(const Engine& engine, const DataSet& batch) {
  NetworkConfig config = engine.graph().config();
  config.frozen_through.clear();
  for (LayerEntry& layer : config.layers) layer.wiring.frozen = false;
  Engine unfrozen(reference_blueprint(config, engine.blueprint().threads));
  restore_tensors(unfrozen, tensors_of(engine));
  return record_forward(unfrozen, batch);
}

/// With running variances near 1, a deep residual network's predictions would grow with each block,
/// far past float16's range. So each is raised to the size of its layer's input.
void raise_running_variances(Engine& engine, const DataSet& batch) {
  Parameters& parameters = engine.parameters();
  std::optional<Recording> recording;
  for (const Layer& layer : engine.graph().layers()) {
    const auto* entry = parameters.find(fmt::format("{}.{}", layer.name, batch_norm::running_var));
    if (entry == nullptr) continue;
    if (!recording) recording = record_unfrozen(engine, batch);
    const Tensor& input = recording->output_of(layer.inputs.front());
    const double size =
        sum_of_squares(input, engine.blueprint().threads) /
        (recording->layers[layer.index].real_share * static_cast<double>(input.size()));
    if (!(size > 1 && size < tolerance_of(engine.graph().dtype()).largest_value)) continue;
    Tensor variances(parameters.value(*entry), DType::float64);
    for (double& variance : variances.values<double>()) variance *= size;
    parameters.set_value(*entry, variances);
  }
}

bool has_dead_layer(Engine& engine, const DataSet& batch) {
  const Recording recording = record_forward(engine, batch);
  // The last layer is left out, because a confident softmax is nearly all zero although nothing is
  // wrong.
  return std::any_of(recording.layers.begin(), recording.layers.end() - 1,
                     [](const LayerRecord& layer) {
                       return is_nearly_all_zero(layer.output.values, layer.real_share);
                     });
}

Helpers helpers_named(std::string_view name) {
  const auto names = names_of(Helpers{});
  return static_cast<Helpers>(std::ranges::find(names, name) - names.begin());
}

/// Each of the prototype's layer types alone, and then all together.
std::vector<std::vector<std::string>> choices_of_types(const NetworkConfig& network,
                                                       const TestCase& prototype, Helpers helpers) {
  const bool are_named = !prototype.layer_types.empty();
  std::vector<std::string> types = layer_types_in(network, prototype.layer_types);
  // A type with no helper is left out. If the user named it, it stays and becomes an error, unless
  // another back end tests it.
  std::erase_if(types, [&](const std::string& type) {
    const bool is_tested_on_the_cpu =
        prototype.helpers == Helpers::automatic && !lacks_helper(type, Helpers::cpu);
    return lacks_helper(type, helpers) && (!are_named || is_tested_on_the_cpu);
  });
  std::vector<std::vector<std::string>> choices;
  choices.reserve(types.size() + 1);
  for (const std::string& type : types) choices.push_back({type});
  if (types.size() > 1) choices.push_back(are_named ? types : prototype.layer_types);
  return choices;
}

}  // namespace

std::shared_ptr<const DataSet> batch_of(const TestCase& test, const Graph& graph) {
  if (test.batch) return test.batch;
  return std::make_shared<const DataSet>(synthetic_batch(graph, test.batch_size, 0));
}

std::vector<BatchVariant> variants_of(const TestCase& test, const Graph& graph) {
  const std::shared_ptr<const DataSet> own = batch_of(test, graph);
  std::vector<BatchVariant> variants{{*own}};
  if (!takes_lengths(graph)) return variants;
  const Index examples = check_batch(graph, *own);
  Random random = random_lengths_for(graph, 0);
  if (own->lengths.size() > 0) {
    variants.push_back({synthetic_batch(graph, examples, 0), ", on random data with no lengths"});
  } else {
    variants.push_back({with_random_lengths(graph, *own, most_trained_steps(graph), random),
                        ", with random lengths"});
  }
  variants.push_back(
      {with_random_lengths(graph, *own, short_length(graph), random), ", with short lengths"});
  return variants;
}

bool updates_lazily(const Graph& graph) {
  return std::ranges::any_of(graph.layers(), [](const Layer& layer) {
    return std::ranges::any_of(layer.parameters, &ParameterSpec::is_lazy);
  });
}

std::vector<DataSet> training_batches_of(const TestCase& test, const Graph& graph, Index steps) {
  std::vector<DataSet> batches;
  for (Index epoch = 0; std::ssize(batches) < steps; ++epoch) {
    if (!test.training) {
      batches.push_back(synthetic_training_batch(graph, test.batch_size, epoch));
      continue;
    }
    test.training->reset(epoch);
    for (DataSet batch; std::ssize(batches) < steps && test.training->next(batch);) {
      batches.push_back(batch);
    }
    if (std::ssize(batches) <= epoch) throw InputError("the training iterator gave no batches");
  }
  return batches;
}

IntegerCase integer_case(const Graph& graph, const Layer& layer) {
  constexpr Index examples = 4;
  NetworkConfig network = graph.config();
  network.input = layer.input_shape();
  network.frozen_through.clear();
  network.truncated_backprop = 0;
  // An output layer would need every step of a sequence.
  const LayerConfig loss =
      layer.output_steps ? LayerConfig(LossLayer{.loss = Loss::mse}) : Output{.n_out = 2};
  network.layers = {{layer.config, {layer.name}}, {loss, {layer.name + "'s loss"}}};
  Random random = random_for(graph, layer.index);
  Tensor features = random.uniform_tensor(network.input.batched(examples), DType::float64, -2, 3);
  const double step = spacing_of_kinks(layer.activation);
  for (double& value : features.values<double>()) value = step * std::floor(value);
  DataSet batch{std::move(features),
                layer.output_steps
                    ? random.uniform_tensor(layer.output_shape.batched(examples), DType::float64)
                    : random.class_ids(examples, 2)};
  if (const Graph alone(network); takes_lengths(alone) && takes_lengths(graph)) {
    batch = with_random_lengths(alone, std::move(batch), alone.steps(), random);
    make_shortest_negative(batch);
  }
  return {network, std::move(batch)};
}

std::string draw_weights(Engine& engine, const DataSet& batch) {
  constexpr std::uint64_t attempts = 16;
  const std::uint64_t own = engine.graph().config().seed;
  engine.check(batch);
  for (std::uint64_t attempt = 0; attempt < attempts; ++attempt) {
    draw(engine, own + attempt);
    raise_running_variances(engine, batch);
    if (has_dead_layer(engine, batch)) continue;
    if (attempt == 0) return "";
    return fmt::format(
        "The network's seed leaves a layer's output nearly all zero, so the weights "
        "are drawn from the seed {}.",
        own + attempt);
  }
  draw(engine, own);
  return "";
}

bool lacks_helper(std::string_view type, Helpers helpers) {
  const LayerType found = layer_type(type);
  return found.is_registered && (helpers != Helpers::cpu || !found.cpu_helper);
}

std::vector<const Backend*> backends_of(const RuntimeConfig& runtime, const Graph& graph) {
  std::vector<const Backend*> backends;
  for (const Candidate& candidate : preference_of(runtime)(graph.layers().front())) {
    if (candidate.backend != nullptr) backends.push_back(candidate.backend);
  }
  if (backends.empty()) {
    throw InputError(
        "the reference cannot be validated against itself; use the helpers cpu, cudnn or auto");
  }
  return backends;
}

}  // namespace validation

std::vector<TestCase> standard_cases(const NetworkConfig& network, const TestCase& prototype) {
  const Graph graph(network);
  std::vector<TestCase> cases;
  for (const Backend* backend : validation::backends_of({prototype.helpers}, graph)) {
    const Helpers helpers = validation::helpers_named(backend->name());
    for (const auto& choice : validation::choices_of_types(network, prototype, helpers)) {
      for (const WorkspaceMode mode : {WorkspaceMode::none, WorkspaceMode::enabled}) {
        TestCase& test = cases.emplace_back(prototype);
        test.helpers = helpers;
        test.layer_types = choice;
        test.workspace = mode;
        test.name = validation::default_name(test);
      }
    }
  }
  return cases;
}

}  // namespace lamina
