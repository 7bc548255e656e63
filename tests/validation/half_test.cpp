// The validator in bfloat16 and float16.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <catch2/catch.hpp>

#include "core/half.hpp"
#include "nn/config/config_json.hpp"
#include "tests/support/files.hpp"
#include "tests/validation/faulty_backend.hpp"
#include "tests/validation/offsets.hpp"
#include "validation/recording.hpp"

namespace lamina::test {
namespace {

/// Returns each network's largest error.
std::vector<double> errors_of_random_networks(Helpers helpers, Precision precision,
                                              std::uint64_t count) {
  std::vector<double> errors;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    const NetworkConfig config = random_network(seed, DType::float32);
    const TestCase all{.helpers = helpers, .batch_size = 2 + static_cast<Index>(seed % 15)};
    const std::vector cases = seed % 10 == 0 ? standard_cases(config, all) : std::vector{all};
    const ValidationReport report = validate(config, cases, {.threads = 1, .precision = precision});
    INFO("seed " << seed << ": " << config.to_json() << "\n" << report.to_text());
    CHECK(report.passed());
    errors.push_back(report.cases.back().max_relative_error());
  }
  return errors;
}

TEST_CASE("200 random networks raise no false alarm in half precision") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  CHECK(std::ranges::max(errors_of_random_networks(Helpers::cpu, precision, 200)) > 0);
}

// The table in docs/validation.md. It takes minutes, so it runs only when it is named. It measures
// the cuDNN helpers too if they can run, as they can with the stand-in in LAMINA_CUDNN_MODULE.
TEST_CASE("measure the errors in half precision", "[.half]") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  for (const TestCase& test :
       standard_cases(network_of({2}, {}), {.helpers = Helpers::automatic})) {
    if (test.workspace != WorkspaceMode::enabled) continue;
    std::vector<double> errors = errors_of_random_networks(test.helpers, precision, 500);
    std::ranges::sort(errors);
    const auto past =
        errors.end() - std::ranges::upper_bound(errors, validation::limit_of(precision));
    fmt::print("{}, {}: median {:.1e}, 99th percentile {:.1e}, largest {:.1e}, {} past the limit\n",
               name_of(test.helpers), name_of(precision), errors[250], errors[495], errors.back(),
               past);
  }
}

/// Runs a helper that does no rounding of its own on operands that are rounded toward zero.
Action truncating(Precision precision) {
  return [precision](const Call& call) {
    const auto truncated = [&](const float* values, Index count) {
      const int bits = precision == Precision::bfloat16 ? 8 : 11;
      std::vector<float> copy(values, values + count);
      for (float& value : copy) {
        int exponent = 0;
        const float fraction = std::frexp(value, &exponent);
        value = std::ldexp(std::trunc(std::ldexp(fraction, bits)), exponent - bits);
      }
      return copy;
    };
    const Operands<float> step = call.operands<float>();
    auto input = truncated(step.input(), call.request.batch * call.layer.input_shape().elements());
    auto weight = truncated(step.parameter(weight_name), call.layer.parameters[0].shape.elements());
    const std::vector<void*> inputs{input.data()};
    const std::vector<void*> parameters{weight.data(), call.memory.parameters[1]};
    StepMemory memory = call.memory;
    memory.inputs = inputs;
    memory.parameters = parameters;
    call.run_correctly(memory);
  };
}

TEST_CASE("a helper that does not round its operands, or truncates them, is caught") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  const std::string layer = GENERATE("conv2", "dense");
  const bool truncates = GENERATE(false, true);
  const Fault fault{.layer = layer,
                    .forward = truncates ? truncating(precision) : &Call::run,
                    .wraps_the_reference = true,
                    .ignores_precision = true};
  const ValidationReport report =
      validate_with(FaultyBackend(fault), victim(DType::float32), {}, precision);
  INFO(report.to_text());
  for (const CaseResult& result : report.cases) {
    CHECK(result.passed() != result.algorithms.contains(layer));
    if (result.failure) CHECK(result.failure->layer == layer);
  }
}

TEST_CASE("a gradient that may round the other way is still held to the half type's limit") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  const auto factor = static_cast<float>(1 + 3 * validation::limit_of(precision));
  const Fault fault{.layer = "conv2",
                    .phase = Phase::backward,
                    .tensor = "conv2.weight.grad",
                    .backward = [=](const Call& call) { enlarge_weight_gradient(call, factor); }};
  check_blame(fault, victim(DType::float32), {.batch_size = batch_size}, precision);
}

TEST_CASE("a failure in float16 gives the gradients unscaled") {
  const Fault fault{.layer = "head",
                    .backward = [](const Call& call) { enlarge_weight_gradient(call, 2); }};
  const auto expected_in = [&](Precision precision) {
    const ValidationReport report = validate_with(FaultyBackend(fault), victim(DType::float32),
                                                  {.layer_types = {"output"}}, precision);
    return report.cases.back().failure.value_or(Failure{.expected = std::nan("")}).expected;
  };
  CHECK(expected_in(Precision::float16) == Approx(expected_in(Precision::full)).epsilon(0.05));
}

TEST_CASE("float16's loss scale brings tiny and large gradients into its range") {
  const NetworkConfig config = network_of({6}, {Dense{.n_out = 9}}, DType::float32);
  const auto engine = make_engine(config, reference_backend(), {.precision = Precision::float16});
  DataSet batch = random_data(config, batch_size);
  batch.weights = Tensor({batch_size}, std::vector<float>(batch_size, GENERATE(1e-3F, 1.0F, 1e3F)));
  const validation::Recording recording =
      validation::record(*engine, PlanKey::training(batch_size), batch);
  const double largest = validation::largest_magnitude(recording.layers[0].output_gradient);
  CHECK(largest > 1);
  CHECK(largest < largest_float16 / 2);
  CHECK(engine->loss_scale() == recording.loss_scale);
}

TEST_CASE("values past float16's range are an error that says so") {
  const NetworkConfig config = network_of({6}, {Dense{.n_out = 9}}, DType::float32);
  const auto error_in = [&](Precision precision) {
    return input_error_of([&] {
      (void)validate(config, {case_with_offset(config, 1e5, 4)}, {.precision = precision});
    });
  };
  CHECK_THAT(error_in(Precision::float16), Catch::Contains("leave float16's range"));
  CHECK_THAT(error_in(Precision::bfloat16), Catch::Contains("no error"));
}

TEST_CASE("drawn running statistics keep a deep residual network within float16's range") {
  NetworkConfig::Builder builder = NetworkConfig::builder();
  builder.input({16}).layer(Dense{.n_out = 16}, {.name = "sum0"});
  for (int block = 0; block < 50; ++block) {
    const std::string norm = fmt::format("norm{}", block);
    builder.layer(Dense{.n_out = 16, .activation = Activation::identity})
        .layer(BatchNorm{}, {.name = norm})
        .layer(Add{}, {.name = fmt::format("sum{}", block + 1),
                       .inputs = {norm, fmt::format("sum{}", block)}});
  }
  NetworkConfig config = builder.layer(Output{.n_out = 3}).build();
  config.frozen_through = GENERATE("", "sum50");
  const TestCase forward{.phases = {Phase::forward}};
  CHECK(validate(config, {forward}, {.precision = Precision::float16}).passed());
}

TEST_CASE("a network is validated in the precision that it runs in") {
  const MultiLayerNetwork network(victim(DType::float32), {.precision = Precision::bfloat16});
  const ValidationReport report = validate(network, {TestCase{}});
  CHECK(report.precision == Precision::bfloat16);
  CHECK_THAT(report.to_text(), Catch::Contains("PASSED") && Catch::EndsWith("in bfloat16"));
  CHECK(validate(network, {TestCase{}}, {.precision = Precision::float16}).precision ==
        Precision::float16);
  CHECK_THAT(input_error_of([] {
               (void)validate(victim(), {TestCase{}}, {.precision = Precision::bfloat16});
             }),
             Catch::Contains("is for a float32 network"));
}

}  // namespace
}  // namespace lamina::test
