// float32's rounding may excuse an error. These tests show which faults it does not hide.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <catch2/catch.hpp>

#include "layers/builtin/batch_norm.hpp"
#include "tests/validation/faulty_backend.hpp"
#include "tests/validation/offsets.hpp"

namespace lamina::test {
namespace {

/// As E[x^2] - E[x]^2 in float32 would, for the first channel.
void store_variance_about_zero(const Call& call) {
  const Operands<float> step = call.operands<float>();
  const Index pixels = pixels_of(call.layer.output_shape);
  const auto count = static_cast<float>(call.request.batch * pixels);
  float sum = 0;
  float squares = 0;
  for (Index i = 0; i < call.request.batch * pixels; ++i) {
    const float x = step.input()[i / pixels * call.layer.output_shape.elements() + i % pixels];
    sum += x;
    squares += x * x;
  }
  call.run();
  if (call.request.mode == Mode::inference) return;
  step.next_statistic(batch_norm::running_var)[0] =
      0.9F * step.parameter(batch_norm::running_var)[0] +
      0.1F * (squares - sum * sum / count) / (count - 1);
}

TEST_CASE("faults are caught in the very layers whose rounding an offset magnifies") {
  const NetworkConfig config =
      network_of({3, 12, 12}, {Conv2D{.n_out = 8, .kernel = 3}, BatchNorm{}}, DType::float32);
  const TestCase test = case_with_offset(config, 1e4, batch_size);
  const ValidationReport sound = validate_with(cpu_backend(), config, test);
  CHECK(sound.passed());
  CHECK(sound.cases.back().max_relative_error() > sound.cases.back().limit);
  CHECK_THAT(sound.to_text(), Catch::Contains("could hide in 0.weight.grad"));

  const Fault one_pass{.layer = "1",
                       .phase = Phase::forward,
                       .tensor = "1.running_var",
                       .forward = store_variance_about_zero,
                       .wraps_the_reference = true};
  CHECK(validate_with(FaultyBackend(one_pass), config).passed());  // only the offset shows it
  check_blame(one_pass, config, test);
  for (const auto& [layer, factor] : {std::pair("0", 1.1F), std::pair("1", 1.01F)}) {
    check_blame(
        {.layer = layer,
         .phase = Phase::backward,
         .tensor = layer + std::string(".weight.grad"),
         .backward = [by = factor](const Call& call) { enlarge_weight_gradient(call, by); }},
        config, test);
  }
}

/// How many random networks pass although one layer's largest output, or its weight's gradient, is
/// a hundredth too large.
std::pair<int, int> count_missed_faults(std::uint64_t networks, double offset) {
  int outputs = 0;
  int gradients = 0;
  for (std::uint64_t seed = 0; seed < networks; ++seed) {
    const NetworkConfig config = random_network(seed, DType::float32);
    std::vector<LayerSummary> layers = layer_summaries(config);
    std::erase_if(layers, [](const LayerSummary& layer) { return layer.parameters == 0; });
    const LayerSummary& target = layers[seed % layers.size()];
    TestCase test = case_with_offset(config, offset, 2 + static_cast<Index>(seed % 7));
    test.layer_types = {target.type};
    const auto misses = [&](const Fault& fault) {
      try {
        return validate_with(FaultyBackend(fault), config, test).passed() ? 1 : 0;
      } catch (const InputError&) {
        return 0;  // it refuses values that prove nothing, which is no pass
      }
    };
    outputs += misses({.layer = target.name, .forward = after_forward<float>([](auto values) {
                                               *std::ranges::max_element(values, {}, [](float x) {
                                                 return std::abs(x);
                                               }) *= 1.01F;
                                             })});
    gradients += misses({.layer = target.name, .backward = [](const Call& call) {
                           enlarge_weight_gradient(call, 1.01F);
                         }});
  }
  return {outputs, gradients};
}

// For docs/validation.md. It takes minutes, so it runs only when it is named.
TEST_CASE("count the faults that float32 misses in random networks", "[.missed]") {
  for (const double offset : {0.0, 1e2, 1e4}) {
    const auto [outputs, gradients] = count_missed_faults(300, offset);
    fmt::print("offset {}: of 300, missed {} outputs and {} gradients\n", offset, outputs,
               gradients);
    CHECK((offset > 0 || outputs == 0));
  }
}

}  // namespace
}  // namespace lamina::test
