#include "validation/tester/subject.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/layer_json.hpp"
#include "validation/random_lengths.hpp"

namespace lamina {
namespace tester {
namespace {

constexpr Index most_trials = 1'000'000;

void check_count(std::string_view what, Index count, Index most) {
  if (count >= 1 && count <= most) return;
  throw InputError(fmt::format("the {} is {}; give one from 1 to {}", what, count, most));
}

void check_inputs(const std::vector<Shape>& inputs) {
  if (inputs.empty()) throw InputError("the test has no input; give one example's shape for each");
  for (const Shape& input : inputs) {
    if (input.rank() >= 1 && input.rank() <= 3 && input.elements() > 0) continue;
    throw InputError(
        fmt::format("{} is not the shape of one example; give [channels, height, width], "
                    "[channels, steps] or [features], with sizes from 1 and without the batch size",
                    to_string(input)));
  }
}

void check_settings(const LayerTest& test) {
  if (test.layer.type().empty()) throw InputError("the test has no layer; give one");
  if (test.modules.empty()) throw InputError("the test has no module; give at least one");
  check_inputs(test.inputs);
  check_count("batch size", test.batch_size, static_cast<Index>(size_from_one.high));
  check_count("number of trials", test.trials, most_trials);
  if (!is_floating(test.dtype)) {
    throw InputError(
        fmt::format("no layer computes in {}; use float32 or float64", to_string(test.dtype)));
  }
  if (const auto& range = test.range;
      range && !(range->low < range->high && std::isfinite(range->high - range->low))) {
    throw InputError(fmt::format("the range is {} to {}; give two finite numbers, the lower first",
                                 range->low, range->high));
  }
}

/// Of the inputs, the output and the parameters.
double values_in(const Layer& layer, Index batch) {
  auto example = static_cast<double>(layer.output_shape.elements());
  for (const Shape& input : layer.input_shapes) example += static_cast<double>(input.elements());
  double values = example * static_cast<double>(batch);
  for (const ParameterSpec& spec : layer.parameters) {
    values += static_cast<double>(spec.shape.elements());
  }
  return values;
}

void check_memory(const Layer& layer, Index batch) {
  // A sample, a helper's and the reference's values and gradients, and the results of both.
  constexpr double copies = 8;
  const double needed = std::min(copies * sizeof(double) * values_in(layer, batch), 0x1p62);
  require_memory(static_cast<std::size_t>(needed),
                 fmt::format("at a batch of {}, the test's values", batch));
}

Graph resolve(const LayerTest& test) {
  check_settings(test);
  (void)layer_from_json(json_of(test.layer));  // checks the bounds of a builder's values
  Graph graph = naming(test.layer.type(), [&] { return Graph::of({{test.layer}, test.inputs}); });
  check_memory(graph.layers().front(), std::max<Index>(test.batch_size, 2));
  return graph;
}

}  // namespace

Subject::Subject(LayerTest test)
    : test_(std::move(test)),
      graph_(resolve(test_)),
      candidates_(preference_of(
          {.helpers = test_.helpers, .threads = test_.threads, .cudnn = test_.cudnn})(layer())) {
  if (!test_.threads) test_.threads = available_cpus();
}

std::vector<const Backend*> Subject::backends() const {
  std::vector<const Backend*> all{&reference_backend()};
  for (const Candidate& candidate : candidates_) {
    if (candidate.backend != nullptr) all.push_back(candidate.backend);
  }
  return all;
}

bool Subject::is_large() const { return values_in(layer(), 1) > 1e5; }

bool Subject::takes_lengths() const {
  // A network makes the factors of a `multiply` from the real steps, but here they are an input.
  const auto has_steps = [](const std::optional<StepMap>& map) { return map.has_value(); };
  return validation::takes_lengths(graph_) && std::ranges::all_of(layer().input_steps, has_steps);
}

bool Subject::is_causal() const { return takes_lengths() && validation::is_causal(graph_); }

Subject Subject::without_activation() const {
  Json json = parse_json(json_of(test_.layer));
  json["activation"] = "identity";
  LayerTest linear = test_;
  linear.layer = layer_from_json(dump_json(json));
  return Subject(std::move(linear));
}

Index Subject::small_batch() const {
  return std::clamp<Index>(test_.batch_size, 2, is_large() ? 2 : 4);
}

Random Subject::random(TestModule module) const {
  return Random(stream_key(test_.seed, Stream::synthetic_data, static_cast<Index>(module)));
}

Sample Subject::draw_with_lengths(Index batch, Random& numbers) const {
  Sample sample = draw(batch, numbers);
  const std::vector most(batch, graph_.steps());
  return with_lengths(layer(), std::move(sample), validation::draw_lengths(graph_, most, numbers));
}

Runner Subject::runner(const Backend& backend, const Sample& sample, Work work,
                       CarriedState* state) const {
  const Fragment fragment{{test_.layer}, test_.inputs, sample.dtype(), test_.seed};
  const auto threads = static_cast<int>(test_.threads.value_or(1));
  return {fragment, layer(), backend, sample, threads, work, state};
}

Runner Subject::reference(const Sample& sample, Work work) const {
  Runner made = runner(reference_backend(), sample, work);
  if (made.declined().empty()) return made;
  throw Error(fmt::format("the reference cannot run this: {}", made.declined()));
}

std::string json_of(const LayerConfig& layer) {
  Json json;
  write_fields(LayerEntry{layer}, json);
  return dump_json(json);
}

}  // namespace tester

LayerConfig layer_from_json(std::string_view text) {
  return read_fields<LayerEntry>(parse_json(text), "layer").config;
}

}  // namespace lamina
