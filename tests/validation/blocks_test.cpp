// The validator on networks with gates, group norm, decoders and patches.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <catch2/catch.hpp>

#include "core/half.hpp"
#include "layers/builtin/excerpt.hpp"
#include "layers/builtin/window.hpp"
#include "nn/config/config_json.hpp"
#include "tests/support/random_networks.hpp"
#include "tests/validation/faulty_backend.hpp"

namespace lamina::test {
namespace {

const std::vector<std::pair<DType, Precision>> block_types{{DType::float64, Precision::full},
                                                           {DType::float32, Precision::full},
                                                           {DType::float32, Precision::bfloat16},
                                                           {DType::float32, Precision::float16}};

/// Returns each network's largest error.
std::vector<double> errors_of_block_networks(Helpers helpers, DType dtype, Precision precision,
                                             std::uint64_t count) {
  std::vector<double> errors;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    const NetworkConfig config = random_block_network(seed, dtype);
    const TestCase all{.helpers = helpers, .batch_size = 2 + static_cast<Index>(seed % 5)};
    const std::vector cases = seed % 10 == 0 ? standard_cases(config, all) : std::vector{all};
    INFO("seed " << seed << ": " << config.to_json());
    const ValidationReport report = validate(config, cases, {.threads = 1, .precision = precision});
    INFO(report.to_text());
    CHECK(report.passed());
    errors.push_back(report.cases.back().max_relative_error());
  }
  return errors;
}

TEST_CASE("random networks of blocks raise no false alarm") {
  const auto [dtype, precision] = GENERATE(from_range(block_types));
  CHECK(std::ranges::max(errors_of_block_networks(Helpers::cpu, dtype, precision, 40)) > 0);
}

// The table in docs/validation.md. It takes a minute or more, so it runs only when it is named.
TEST_CASE("measure the errors in networks of blocks", "[.blocks]") {
  for (const TestCase& test :
       standard_cases(network_of({2}, {}), {.helpers = Helpers::automatic})) {
    if (test.workspace != WorkspaceMode::enabled) continue;
    for (const auto& [dtype, precision] : block_types) {
      std::vector<double> errors = errors_of_block_networks(test.helpers, dtype, precision, 300);
      std::ranges::sort(errors);
      fmt::print("{}, {}, {}: median {:.1e}, 99th percentile {:.1e}, largest {:.1e}\n",
                 name_of(test.helpers), to_string(dtype), name_of(precision), errors[150],
                 errors[297], errors.back());
    }
  }
}

/// Its gate is about 1e-6, like a new ConvNeXt's scales.
NetworkConfig decoder_victim(DType dtype) {
  return NetworkConfig::builder()
      .dtype(dtype)
      .input({2, 3, 4})
      .updater(Nesterovs{1e-3})
      .layer(ConvTranspose2D{.n_out = 4, .kernel = 3, .stride = 2, .padding = 1}, {"spread"})
      .layer(GroupNorm{.groups = 2}, {"norm"})
      .layer(Upsample2D{2, UpsampleMode::bilinear}, {"larger"})
      .layer(Pad2D{1, PadMode::reflect}, {"pad"})
      .layer(ActivationLayer{Activation::hard_swish}, {"swish"})
      .layer(Dense{.n_out = 4, .activation = Activation::sigmoid, .bias_init = -14}, {"gate"})
      .layer(Multiply{}, {.name = "gated", .inputs = {"swish", "gate"}})
      .layer(Concat{}, {.inputs = {"gated", "swish"}})
      .layer(LossLayer{})
      .build();
}

Fault misreading(const std::string& layer, std::function<void(Layer&)> misread) {
  return {.name = "a misread " + layer,
          .layer = layer,
          .tensor = layer + ".output",
          .misread = std::move(misread),
          .wraps_the_reference = true};
}

template <class T>
void take_inner_slope_at_three(const Call& call) {
  call.run();
  const Operands<T> step = call.operands<T>();
  for (Index i = 0; i < std::ssize(call.output<T>()); ++i) {
    if (step.input()[i] == 3) step.input_gradient()[i] *= T{1.5};
  }
}

template <class T>
void enlarge_first_input_gradient(const Call& call) {
  call.run();
  for (Index i = 0; i < std::ssize(call.output<T>()); ++i) {
    call.operands<T>().input_gradient()[i] *= T{1.0625};
  }
}

template <class T>
std::vector<Fault> decoder_faults() {
  return {misreading("spread",
                     [](Layer& layer) { std::any_cast<Window&>(layer.geometry).rows.before = 0; }),
          misreading("norm", [](Layer& layer) { layer.config.get_if<GroupNorm>()->groups = 1; }),
          misreading("larger",
                     [](Layer& layer) { layer.config.get_if<Upsample2D>()->align_corners = true; }),
          misreading("pad",
                     [](Layer& layer) {
                       std::any_cast<Excerpt&>(layer.geometry).outside = PadMode::replicate;
                     }),
          {.name = "the inner slope at a kink",
           .layer = "swish",
           .phase = Phase::backward,
           .tensor = "swish.input.grad",
           .backward = take_inner_slope_at_three<T>,
           .wraps_the_reference = true},
          {.name = "a product that is tiny and wrong",
           .layer = "gated",
           .tensor = "gated.output",
           .forward = after_forward<T>([](auto values) {
             for (T& value : values) value *= T{1.0625};
           })},
          {.name = "a gradient that is tiny and wrong",
           .layer = "gated",
           .phase = Phase::backward,
           .tensor = "gated.input[0].grad",
           .backward = enlarge_first_input_gradient<T>}};
}

TEST_CASE("a fault in a decoder or a gate is blamed on its layer") {
  const auto [dtype, precision] = GENERATE(from_range(block_types));
  for (const Fault& fault :
       dtype == DType::float64 ? decoder_faults<double>() : decoder_faults<float>()) {
    check_blame(fault, decoder_victim(dtype),
                {.phases = {Phase::forward, Phase::backward}, .batch_size = batch_size}, precision);
  }
}

TEST_CASE("a transposed convolution that does not round its operands is caught") {
  check_blame({.layer = "spread", .tensor = "spread.output", .ignores_precision = true},
              decoder_victim(DType::float32), {.batch_size = batch_size},
              GENERATE(Precision::bfloat16, Precision::float16));
}

/// A helper that changes the inputs of its activation, which it keeps for backward.
Fault keeping_other_inputs(float (*change)(float)) {
  return {.layer = "0",
          .forward =
              [change](const Call& call) {
                call.run();
                if (!call.request.backward) return;
                auto* kept = static_cast<float*>(call.memory.saved);
                std::transform(kept, kept + call.output<float>().size(), kept, change);
              },
          .wraps_the_reference = true};
}

TEST_CASE("rounding may cross a kink of hard_swish, but its slopes beyond them are checked") {
  const NetworkConfig config = network_of({3, 9, 9},
                                          {Conv2D{.n_out = 8,
                                                  .kernel = 1,
                                                  .activation = Activation::hard_swish,
                                                  .bias_init = GENERATE(-3.0, 3.0)}},
                                          DType::float32);
  const auto passes = [&](float (*change)(float)) {
    return validate_with(FaultyBackend(keeping_other_inputs(change)), config).passed();
  };
  CHECK(passes(
      [](float x) { return std::abs(std::abs(x) - 3) < 0.02F ? std::copysign(6.0F, x) - x : x; }));
  CHECK(!passes([](float x) { return std::clamp(x, -2.99F, 2.99F); }));
}

/// A batch norm's helper whose ReLU passes gradients back from a `threshold` on, and not from 0.
Fault masking_at(float threshold) {
  return {.layer = "0",
          .backward =
              [threshold](const Call& call) {
                for (float& value : call.output<float>()) value = value < threshold ? 0 : value;
                call.run();
              },
          .wraps_the_reference = true};
}

TEST_CASE("a norm may take its ReLU's mask from an input of its own rounding") {
  const NetworkConfig config =
      network_of({3, 20, 20}, {BatchNorm{.activation = Activation::relu}}, DType::float32);
  const TestCase test{.phases = {Phase::backward}, .batch_size = batch_size};
  CHECK(validate_with(FaultyBackend(masking_at(1e-3F)), config, test).passed());
  CHECK(!validate_with(FaultyBackend(masking_at(1e-2F)), config, test).passed());
}

TEST_CASE("looking for kinks leaves the state of a causal convolution alone") {
  NetworkConfig config = network_of({2, 12},
                                    {Conv1D{.n_out = 5,
                                            .kernel = 3,
                                            .padding = Padding1D::causal(),
                                            .activation = Activation::hard_swish,
                                            .bias_init = 3},
                                     LossLayer{}},
                                    DType::float32);
  config.truncated_backprop = 4;
  CHECK(validate(config, {TestCase{}}, {.threads = 1}).passed());
}

}  // namespace
}  // namespace lamina::test
