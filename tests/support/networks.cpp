#include "tests/support/networks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/random.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "nn/runtime/values.hpp"

namespace lamina::test {
namespace {

/// Replaces the gradient that reaches the first layer.
class GivenUpstream final : public StepRunner {
 public:
  explicit GivenUpstream(const Tensor& upstream) : upstream_(upstream) {}

  void call(const StepCall& call) override {
    const bool is_first_layer = call.step.layers.begin == 0 && call.step.layers.size() > 0;
    if (call.direction == Direction::backward && is_first_layer) {
      write_value(call.plan, call.step.output, upstream_, call.memory.output_gradient);
    }
    call.run();
  }

 private:
  const Tensor& upstream_;
};

/// NaN if there is one.
double largest_magnitude(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isnan(value)) return value;
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace

std::vector<const Backend*> host_backends() {
  std::vector<const Backend*> backends{&reference_backend()};
  for (const auto& backend : cpu_backends()) backends.push_back(backend.get());
  return backends;
}

std::string label_of(const Backend& backend) {
  return fmt::format("{} ({})", backend.name(), backend.description());
}

NetworkConfig network_of(const Shape& input, const std::vector<LayerConfig>& layers, DType dtype) {
  auto builder = NetworkConfig::builder().seed(7).dtype(dtype).input(input);
  for (const LayerConfig& layer : layers) builder.layer(layer);
  const std::string_view last = layers.empty() ? "" : layers.back().type();
  if (last != Output::type && last != LossLayer::type) builder.layer(Output{.n_out = 3});
  return builder.build();
}

DataSet random_data(const NetworkConfig& config, Index examples, std::uint64_t seed) {
  Random random(seed);
  const Graph graph(config);
  return {graph.vocabulary() > 0
              ? random_features(graph, examples, random)
              : random.uniform_tensor(config.input.batched(examples), config.dtype, -1, 1),
          random_labels(graph, examples, random)};
}

std::unique_ptr<TestEngine> make_engine(const NetworkConfig& config, const Backend& backend,
                                        const RuntimeConfig& runtime) {
  const auto only = [&](const Layer& /*layer*/) { return std::vector<Candidate>{{&backend}}; };
  auto engine = std::make_unique<TestEngine>(Blueprint(config, runtime, only));
  for (const Assignment& assignment : engine->blueprint().assignments) {
    if (assignment.backend != &backend) throw std::logic_error(assignment.passed_over.front());
  }
  engine->parameters().initialise(config.seed);
  Random random(config.seed);
  for (const Parameters::Entry& entry : engine->parameters().entries()) {
    const ParameterSpec& spec = *entry.spec;
    if (spec.deviation > 0) continue;
    engine->parameters().set_value(
        entry, random.uniform_tensor(spec.shape, config.dtype, spec.mean - 0.5, spec.mean + 0.5));
  }
  return engine;
}

NamedTensors trace(Engine& engine, const DataSet& batch) {
  const BackwardResult result = engine.backward(PlanKey::to_the_features(batch.size()), {batch});
  NamedTensors tensors{{"score", Tensor(TensorView({}, &result.score))},
                       {"output", result.output},
                       {"prediction", result.output},
                       {"features.grad", result.input_gradient}};
  for (const Parameters::Entry& entry : engine.parameters().entries()) {
    tensors[entry.name + (entry.spec->is_statistic ? ".next" : ".grad")] =
        engine.parameters().gradient(entry);
  }
  engine.infer({.batch = {batch.features, {}, {}, BatchView(batch).lengths},
                .output = tensors["prediction"].bytes().data()});
  return tensors;
}

Tensor first_output(Engine& engine, TensorView features, Mode mode) {
  const Index examples = engine.check(features);
  Tensor output(engine.graph().layers().front().output_shape.batched(examples),
                engine.graph().dtype());
  engine.run({.batch = examples, .mode = mode, .fuse = false, .last_layer = 0},
             {.batch = features, .output = output.bytes().data()});
  return output;
}

Tensor first_input_gradient(Engine& engine, const Tensor& features, const Tensor& upstream) {
  const DataSet batch{features, Tensor({features.shape()[0]}, DType::int64)};
  GivenUpstream runner(upstream);
  return engine
      .backward(PlanKey::to_the_features(engine.check(batch)), {.batch = batch, .runner = &runner})
      .input_gradient;
}

std::vector<double> values_of(TensorView tensor) {
  const Tensor cast(tensor, DType::float64);
  const auto values = cast.values<double>();
  return {values.begin(), values.end()};
}

std::string mismatch(const NamedTensors& actual, const NamedTensors& expected, double tolerance) {
  double largest_gradient = 0;
  for (const auto& [name, tensor] : expected) {
    if (!name.ends_with(".grad")) continue;
    largest_gradient = std::max(largest_gradient, largest_magnitude(values_of(tensor)));
  }
  for (const auto& [name, tensor] : expected) {
    if (!actual.contains(name) || actual.at(name).shape() != tensor.shape()) {
      return fmt::format("{} is missing or is not {}", name, to_string(tensor.shape()));
    }
    const std::vector<double> wanted = values_of(tensor);
    std::vector<double> differences = values_of(actual.at(name));
    for (std::size_t i = 0; i < wanted.size(); ++i) differences[i] -= wanted[i];
    const double scale =
        std::max(largest_magnitude(wanted), name.ends_with(".grad") ? largest_gradient / 100 : 0);
    const double difference = largest_magnitude(differences);
    if (!(difference <= tolerance * scale)) {
      return fmt::format("{} differs by {:.2e}", name, difference / scale);
    }
  }
  return "";
}

NamedTensors parameters_of(const MultiLayerNetwork& network) {
  NamedTensors tensors;
  for (const std::string& name : network.parameter_names()) tensors[name] = network.parameter(name);
  return tensors;
}

}  // namespace lamina::test
