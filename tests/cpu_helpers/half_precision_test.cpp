// The half types on any processor: the rounding kernel, and the helpers that use it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include <catch2/catch.hpp>

#include "core/half.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "cpu_helpers/tasks.hpp"
#include "tests/cpu_helpers/half_problem.hpp"

namespace lamina::test {
namespace {

/// Every sign and exponent, NaN and infinity among them, with fractions at and around each tie.
std::vector<float> values_around_ties() {
  std::vector<float> values;
  for (std::uint32_t top = 0; top < 512; ++top) {
    const auto add = [&](std::uint32_t fraction) {
      values.push_back(std::bit_cast<float>(top << 23U | (fraction & 0x7FFFFFU)));
    };
    for (std::uint32_t bit = 1U << 11U; bit <= 1U << 23U; bit *= 2) {
      for (const std::uint32_t tie : {bit, 3 * bit, 0 - bit}) {
        for (const std::uint32_t fraction : {tie - 1, tie, tie + 1}) add(fraction);
      }
    }
  }
  values.push_back(1.00390625F);  // a tie in the last, partial vector
  return values;
}

bool is_same_value(float a, float b) {
  return std::isnan(a) ? std::isnan(b)
                       : std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
}

TEST_CASE("the rounding kernel gives the bits of the plain code, with denormals flushed") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  const std::vector<float> values = values_around_ties();
  std::vector<float> expected(values.size());
  round_values(values.data(), std::ssize(values), precision, expected.data());
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    std::vector<float> actual(values.size());
    cpu::run_tasks(1, 1, [&](Index /*task*/, int /*worker*/) {
      set.kernels<float>().round_to_half(precision, values.data(), std::ssize(values),
                                         actual.data());
    });
    const auto wrong = std::ranges::mismatch(actual, expected, is_same_value).in1 - actual.begin();
    INFO(set.name << " rounds " << values[wrong % values.size()] << " wrongly");
    CHECK(wrong == std::ssize(values));
  }
}

TEST_CASE("the helpers round the operands that the reference rounds") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  const std::vector<HalfProblem> problems{
      {{Conv2D{.n_out = 40, .kernel = 3, .padding = 1}}, {40, 13, 12}, 3},
      {{Conv2D{.n_out = 9, .kernel = 3, .stride = 2, .activation = Activation::relu}},
       {3, 9, 8},
       2},
      {{Conv2D{.n_out = 20, .kernel = 1, .bias = false}}, {18, 5, 4}, 2},
      {{Conv2D{.n_out = 7, .kernel = 2}, BatchNorm{}}, {5, 6, 6}, 4, /*only_predicts=*/true},
      {{DepthwiseConv2D{.multiplier = 2, .kernel = 3}}, {5, 7, 6}, 3},
      {{Dense{.n_out = 21, .activation = Activation::relu}}, {37}, 5},
      {{Dense{.n_out = 21, .bias = false}}, {37}, 70}};
  for (const HalfProblem& problem : problems) {
    const NamedTensors expected = problem.results(reference_backend(), precision);
    INFO("the input is " << to_string(problem.input));
    CHECK_THAT(mismatch(problem.results(cpu_backend(), precision), expected, 2e-5),
               Catch::Equals(""));
    CHECK_FALSE(mismatch(problem.results(cpu_backend(), Precision::full), expected, 2e-5).empty());
  }
}

TEST_CASE("an output layer rounds the gradient of its logits, but not that of its bias") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  const NetworkConfig config = network_of({19}, {}, DType::float32);
  const DataSet batch = random_data(config, 6);
  const auto trace_on = [&](const Backend& backend) {
    return trace(*make_engine(config, backend, {.precision = precision}), batch);
  };
  CHECK_THAT(mismatch(trace_on(cpu_backend()), trace_on(reference_backend()), 5e-6),
             Catch::Equals(""));
}

TEST_CASE("a gradient past the range of float16 leaves the weight's gradient not finite") {
  const auto is_finite = [](double x) { return std::isfinite(x); };
  for (HalfProblem problem :
       {HalfProblem{{Conv2D{.n_out = 40, .kernel = 3, .padding = 1}}, {40, 13, 12}, 3},
        HalfProblem{{Conv2D{.n_out = 4, .kernel = 3, .stride = 2}}, {3, 9, 8}, 2},
        HalfProblem{{DepthwiseConv2D{.kernel = 3}}, {5, 7, 6}, 3},
        HalfProblem{{Dense{.n_out = 21}}, {37}, 5}}) {
    for (const float gradient : {65519.F, 65520.F}) {
      problem.first_gradient = gradient;
      const NamedTensors results = problem.results(cpu_backend(), Precision::float16);
      CHECK(std::ranges::all_of(values_of(results.at("0.weight.grad")), is_finite) ==
            (gradient < 65520));
    }
  }
}

}  // namespace
}  // namespace lamina::test
