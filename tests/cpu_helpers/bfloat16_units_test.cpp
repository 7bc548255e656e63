// The kernels for AMX and AVX512-BF16: through an emulation, and natively where they can run.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include <catch2/catch.hpp>

#include "core/half.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "tests/cpu_helpers/emulated_units.hpp"
#include "tests/cpu_helpers/half_problem.hpp"

namespace lamina::test {
namespace {

using cpu::Bfloat16Unit;

/// The real ones that the system allows, made to take every shape.
std::vector<Bfloat16Unit> native_units() {
  std::vector<Bfloat16Unit> units;
  for (const Bfloat16Unit& unit : cpu::bfloat16_units()) {
    if (unit.enable()) units.push_back({unit.name, unit.enable, unit.multiply, 0, true});
  }
  return units;
}

std::vector<Bfloat16Unit> all_units() {
  std::vector<Bfloat16Unit> units = native_units();
  units.insert(units.end(), emulated_units().begin(), emulated_units().end());
  return units;
}

std::unique_ptr<const Backend> backend_on(const Bfloat16Unit& unit) {
  return make_bfloat16_backend({&unit, 1}, {});
}

void check_on_all_units(const HalfProblem& problem) {
  const NamedTensors expected = problem.results(reference_backend(), Precision::bfloat16);
  for (const Bfloat16Unit& unit : all_units()) {
    INFO(unit.name << " on a batch of " << problem.batch << " of " << to_string(problem.input));
    const auto backend = backend_on(unit);
    REQUIRE(problem.algorithm(*backend, Precision::bfloat16) == unit.name);
    const NamedTensors actual = problem.results(*backend, Precision::bfloat16);
    CHECK_THAT(mismatch(actual, expected, 5e-6), Catch::Equals(""));
    CHECK(problem.results(*backend, Precision::bfloat16, 3) == actual);
    CHECK(take_emulation_faults() == 0);
  }
}

HalfProblem random_problem(Random& random) {
  const auto between = [&](Index low, Index high) { return low + random.below(high - low + 1); };
  const Index groups = between(0, 2) == 0 ? between(2, 3) : 1;
  const Index rows = between(1, 4);
  const Index columns = between(1, 4);
  const Index down = between(1, 3);
  const Index across = between(1, 2);
  return {{Conv2D{.n_out = groups * between(1, 40 / groups),
                  .kernel = {rows, columns},
                  .stride = {between(1, 3), between(1, 3)},
                  .padding = {between(0, 3), between(0, 3)},
                  .dilation = {down, across},
                  .groups = groups,
                  .activation = between(0, 1) == 0 ? Activation::relu : Activation::identity}},
          {groups * between(groups > 1 ? 2 : 1, 20), rows * down + between(0, 4),
           columns * across + between(0, 4)},
          between(1, 3)};
}

TEST_CASE("each unit for bfloat16 that can run here agrees with its emulation") {
  const HalfProblem problem{{Conv2D{.n_out = 50, .kernel = 3}}, {80, 7, 7}, 3};
  for (const Bfloat16Unit& emulated : emulated_units()) {
    const std::string_view name = emulated.name.substr(emulated.name.find(' ') + 1);
    const std::vector<Bfloat16Unit> units = native_units();
    const auto native = std::ranges::find(units, name, &Bfloat16Unit::name);
    if (native == units.end()) {
      WARN("skipped: " << name << " is not used here, so only its emulation is tested");
      continue;
    }
    CHECK_THAT(mismatch(problem.results(*backend_on(*native), Precision::bfloat16),
                        problem.results(*backend_on(emulated), Precision::bfloat16), 1e-6),
               Catch::Equals(""));
  }
}

TEST_CASE("the packing kernels pair the bits of the plain code, and write nothing else") {
  constexpr Index stride = 75;
  Tensor tensor = Random(3).uniform_tensor({2, stride}, DType::float32, -9, 9);
  float* values = tensor.values<float>().data();
  std::ranges::copy(std::array{1.00390625F, 1.01171875F, std::numeric_limits<float>::max(), -0.F},
                    values + 1);
  const auto pair_of = [](float low, float high) {
    return std::uint32_t{half_bits(high, Precision::bfloat16)} << 16U |
           half_bits(low, Precision::bfloat16);
  };
  using Bits = std::array<std::uint32_t, stride>;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    for (Index count = 1; count < stride; ++count) {
      std::array<cpu::Pair, stride> of_columns{};
      std::array<cpu::Pair, stride> of_rows{};
      set.kernels<float>().pair_columns(values, {1, count}, of_columns.data(), stride);
      set.kernels<float>().pair_rows(values, values + stride, {1, count}, of_rows.data(), stride);
      Bits columns{};
      Bits rows{};
      for (Index i = 0; i < count; ++i) {
        if (i % 2 == 0) columns[i / 2] = pair_of(values[i], i + 1 < count ? values[i + 1] : 0);
        rows[i] = pair_of(values[i], values[stride + i]);
      }
      INFO(count << " values on " << set.name);
      CHECK(std::bit_cast<Bits>(of_columns) == columns);
      CHECK(std::bit_cast<Bits>(of_rows) == rows);
    }
  }
}

TEST_CASE("the units convolve with any stride, dilation, padding and groups") {
  Random random(11);
  for (int round = 0; round < 40; ++round) {
    INFO("round " << round);
    check_on_all_units(random_problem(random));
  }
}

TEST_CASE("the units cut large problems into bands, blocks and runs") {
  // Several bands each way, and several runs of them.
  check_on_all_units({{Conv2D{.n_out = 5, .kernel = 3, .padding = 1}}, {3, 17, 67}, 3});
  check_on_all_units({{Conv2D{.n_out = 5, .kernel = {1, 2}}}, {4, 1, 700}, 2});
  // More depth than one cached block, and several blocks of sources and of destinations.
  check_on_all_units({{Conv2D{.n_out = 140, .kernel = 3}}, {75, 4, 3}, 3});
  // Pointwise, with an even and an odd number of pixels.
  check_on_all_units({{Conv2D{.n_out = 16, .kernel = 1}}, {16, 33, 32}, 2});
  check_on_all_units({{Conv2D{.n_out = 32, .kernel = 1}}, {48, 5, 3}, 3});
}

TEST_CASE("the units run dense layers, and what is fused to a product") {
  check_on_all_units({{Dense{.n_out = 272, .activation = Activation::relu}}, {288}, 5});
  check_on_all_units({{Dense{.n_out = 10, .bias = false}}, {3, 5, 41}, 70});
  check_on_all_units({{Dense{.n_out = 1}}, {1}, 1});
  for (const Activation activation : {Activation::relu6, Activation::swish, Activation::softmax}) {
    check_on_all_units(
        {{Conv2D{.n_out = 18, .kernel = 2}, BatchNorm{}, ActivationLayer{activation}},
         {7, 5, 6},
         2,
         /*only_predicts=*/true});
  }
}

TEST_CASE("a residual network runs on the units, and predicts each example as it would alone") {
  const NetworkConfig config =
      NetworkConfig::builder()
          .input({6, 5, 4})
          .layer(Conv2D{.n_out = 6, .kernel = 3, .padding = 1}, {.name = "c"})
          .layer(Add{}, {.inputs = {"c", "input"}})
          .layer(ActivationLayer{Activation::relu})
          .layer(Output{.n_out = 3})
          .build();
  const DataSet batch = random_data(config, 5);
  const RuntimeConfig runtime{.precision = Precision::bfloat16};
  const NamedTensors expected = trace(*make_engine(config, reference_backend(), runtime), batch);
  for (const Bfloat16Unit& unit : all_units()) {
    INFO(unit.name);
    const auto backend = backend_on(unit);
    const auto engine = make_engine(config, *backend, runtime);
    const NamedTensors actual = trace(*engine, batch);
    // A sum near a tie may round the other way in the next layer, which moves it by 2^-8.
    CHECK_THAT(mismatch(actual, expected, 0x1p-8), Catch::Equals(""));
    Tensor alone({1, 3}, DType::float32);
    engine->infer({.batch = {batch.features.rows(3, 1)}, .output = alone.bytes().data()});
    CHECK(alone == Tensor(actual.at("prediction").rows(3, 1)));
  }
}

TEST_CASE("on the units, one infinity reaches only the outputs whose windows hold it") {
  const NetworkConfig config =
      network_of({5, 7, 8}, {Conv2D{.n_out = 3, .kernel = 3, .padding = 1}}, DType::float32);
  Tensor features = random_data(config, 2).features;
  features.values<float>()[3 * 8 + 4] = std::numeric_limits<float>::infinity();
  for (const Bfloat16Unit& unit : all_units()) {
    const auto backend = backend_on(unit);
    const auto engine = make_engine(config, *backend, {.precision = Precision::bfloat16});
    const std::vector<double> outputs = values_of(first_output(*engine, features));
    CHECK(std::ranges::count_if(outputs, [](double x) { return std::isinf(x); }) == 9 * 3);
    CHECK(std::ranges::none_of(outputs, [](double x) { return std::isnan(x); }));
  }
}

TEST_CASE("a shape that a unit could not speed up stays with the float32 kernels") {
  Bfloat16Unit unit = emulated_units().back();
  unit.least_fill = 0.6;
  unit.beats_winograd = false;
  const auto backend = backend_on(unit);
  const auto algorithm = [&](const LayerConfig& layer, Index channels) {
    return HalfProblem{{layer}, {channels, 12, 12}, 4}.algorithm(*backend, Precision::bfloat16);
  };
  CHECK(algorithm(Conv2D{.n_out = 64, .kernel = 3, .stride = 2}, 64) == unit.name);
  CHECK(algorithm(Conv2D{.n_out = 64, .kernel = 1}, 3) == "direct, rounded to bfloat16");
  CHECK(algorithm(DepthwiseConv2D{.kernel = 3}, 64) == "depthwise, rounded to bfloat16");
  CHECK(algorithm(Dense{.n_out = 2}, 4) == "rounded to bfloat16");
  CHECK_THAT(algorithm(Conv2D{.n_out = 64, .kernel = 3}, 64), Catch::StartsWith("Winograd"));
}

TEST_CASE("AMX is asked for only with its key, and a refusal passes to the next unit") {
  static int requests = 0;
  requests = 0;
  std::array<Bfloat16Unit, 2> units = emulated_units();
  units[0].enable = [] { return ++requests < 0; };
  units[0].is_opt_in = true;
  const std::span amx_alone(units.data(), 1);
  const auto reason = [](std::span<const Bfloat16Unit> some, CpuOptions options) {
    return make_bfloat16_backend(some, options)->why_no_gain(Precision::bfloat16);
  };
  CHECK_THAT(reason(amx_alone, {}), Catch::Contains("runtime.cpu.amx"));
  CHECK_THAT(reason({}, {.amx = true}), Catch::Contains("no instructions"));
  CHECK(reason(units, {}).empty());
  CHECK(requests == 0);

  CHECK_THAT(make_bfloat16_backend(units, {.amx = true})->description(),
             Catch::EndsWith("emulated AVX512-BF16"));
  CHECK(requests == 1);
  CHECK_THAT(reason(amx_alone, {.amx = true}), Catch::Contains("refused"));
}

TEST_CASE("only bfloat16 gets a unit, and by default none that has never run natively") {
  for (const Precision precision : {Precision::full, Precision::float16}) {
    CHECK(&cpu_backend({.amx = true}, precision) == &cpu_backend());
  }
  CHECK_THAT(cpu_backend().why_no_gain(Precision::float16), Catch::Contains("float16"));
  CHECK_THAT(cpu_backend({}, Precision::bfloat16).description(), !Catch::Contains("AMX"));
}

}  // namespace
}  // namespace lamina::test
