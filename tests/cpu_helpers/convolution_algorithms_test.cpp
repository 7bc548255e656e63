// Shapes that reach each of the CPU's ways to convolve.

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "cpu_helpers/upcoming.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

std::string algorithm_of(Engine& engine, const PlanKey& key) {
  const auto plan = engine.plan(key);
  const auto step = std::ranges::find(
      plan->steps, 1, [](const Step& s) { return std::min<Index>(s.layers.size(), 1); });
  return step->helper->requirements().algorithm;
}

/// Stride 1, and channels enough for Winograd's method to pay.
NetworkConfig random_convolution(Random& random, DType dtype) {
  const auto between = [&](Index low, Index high) { return low + random.below(high - low + 1); };
  const Index rows = between(1, 7);
  const Index columns = between(0, 1) == 0 ? rows : between(1, 7);
  const Shape input{between(17, 70), rows + between(0, 12), columns + between(0, 12)};
  return network_of(input,
                    {Conv2D{.n_out = between(17, 80),
                            .kernel = {rows, columns},
                            .padding = {between(0, rows), between(0, columns)},
                            .activation = Activation::tanh},
                     GlobalPool{}},
                    dtype);
}

NetworkConfig residual_block(DType dtype) {
  return NetworkConfig::builder()
      .dtype(dtype)
      .input({40, 13, 12})
      .layer(Conv2D{.n_out = 40, .kernel = 3, .padding = 1})
      .layer(BatchNorm{}, {.name = "norm"})
      .layer(Add{}, {.inputs = {"norm", "input"}})
      .layer(ActivationLayer{Activation::relu})
      .layer(Output{.n_out = 3})
      .build();
}

TEST_CASE("Winograd's tiles agree with the reference, and give one result on any threads") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  Random random(5);
  std::set<std::string> algorithms;
  for (int round = 0; round < 24; ++round) {
    const NetworkConfig config = random_convolution(random, dtype);
    const DataSet batch = random_data(config, 1 + random.below(9));
    const NamedTensors expected = trace(*make_engine(config, reference_backend()), batch);
    for (const Backend* backend : host_backends()) {
      if (backend == &reference_backend()) continue;
      const auto engine = make_engine(config, *backend, {.threads = 1});
      const std::string algorithm = algorithm_of(*engine, PlanKey::training(batch.size()));
      algorithms.insert(algorithm);
      INFO(algorithm << " on " << label_of(*backend) << ": " << config.to_json());
      const NamedTensors actual = trace(*engine, batch);
      CHECK_THAT(mismatch(actual, expected, dtype == DType::float64 ? 1e-11 : 2e-4),
                 Catch::Equals(""));
      CHECK(trace(*make_engine(config, *backend, {.threads = 3}), batch) == actual);
    }
  }
  CHECK(std::ranges::count_if(
            algorithms, [](const std::string& name) { return name.starts_with("Winograd"); }) >= 6);
}

TEST_CASE("kernel rows that fall on padding are left out without changing the result") {
  Random random(7);
  const auto between = [&](Index low, Index high) { return low + random.below(high - low + 1); };
  for (int round = 0; round < 24; ++round) {
    const Index groups = between(1, 2);
    const Index rows = between(1, 4);
    const Index dilation = between(1, 4);
    const Conv2D layer{.n_out = groups * between(2, 20),
                       .kernel = {rows, between(1, 3)},
                       .stride = {between(1, 3), between(1, 2)},
                       .padding = {rows * dilation / 2 + between(0, 3), between(0, 2)},
                       .dilation = dilation,
                       .groups = groups,
                       .activation = round % 2 == 0 ? Activation::relu : Activation::tanh};
    const NetworkConfig config =
        network_of({groups * between(2, 20), between(2, 12), between(24, 30)}, {layer});
    const DataSet batch = random_data(config, between(1, 5));
    const NamedTensors expected = trace(*make_engine(config, reference_backend()), batch);
    for (const Backend* backend : host_backends()) {
      if (backend == &reference_backend()) continue;
      INFO(label_of(*backend) << ": " << config.to_json());
      const NamedTensors actual = trace(*make_engine(config, *backend, {.threads = 1}), batch);
      CHECK_THAT(mismatch(actual, expected, 1e-11), Catch::Equals(""));
      CHECK(trace(*make_engine(config, *backend, {.threads = 3}), batch) == actual);
    }
  }
}

TEST_CASE("a tile with no depth fetches nothing, even if a fetch is owed") {
  const std::vector<float> values(64);
  cpu::Upcoming upcoming;
  upcoming.add(values.data(), {1, 64, 64});
  REQUIRE(upcoming.over(10)->is_due(10));
  CHECK(upcoming.take(0).step == 0);
  CHECK(upcoming.take(4).first == reinterpret_cast<std::intptr_t>(values.data()));
}

TEST_CASE("one infinity reaches only the outputs whose windows hold it") {
  const Mode mode = GENERATE(Mode::inference, Mode::training);
  const double odd_value = GENERATE(std::nan(""), std::numeric_limits<double>::infinity());
  const NetworkConfig config = residual_block(DType::float64);
  Tensor features = random_data(config, 2).features;
  features.values<double>()[5 * 12 + 6] = odd_value;
  const auto engine = make_engine(config, *host_backends()[1]);
  REQUIRE_THAT(algorithm_of(*engine, {.batch = 2, .mode = mode}), Catch::StartsWith("Winograd"));
  const std::vector<double> outputs = values_of(first_output(*engine, features, mode));
  const auto is_as_odd = [&](double x) {
    return std::isnan(odd_value) ? std::isnan(x) : std::isinf(x);
  };
  CHECK(std::ranges::count_if(outputs, is_as_odd) == 9 * 40);
  CHECK(std::ranges::count_if(outputs, [](double x) { return !std::isfinite(x); }) == 9 * 40);
}

TEST_CASE("packed weights follow every change to the weights or the statistics") {
  const NetworkConfig config = residual_block(DType::float64);
  const DataSet batch = random_data(config, 3);
  MultiLayerNetwork fast(config, {Helpers::cpu});
  MultiLayerNetwork plain(config, {Helpers::reference});
  const auto both = [&](const auto& change) {
    change(fast);
    change(plain);
    return mismatch({{"y", fast.output(batch.features)}}, {{"y", plain.output(batch.features)}},
                    1e-9);
  };
  CHECK(both([](MultiLayerNetwork& /*network*/) {}).empty());
  CHECK(both([&](MultiLayerNetwork& network) { network.fit(batch); }).empty());
  for (const char* name : {"0.weight", "0.bias", "norm.weight", "norm.running_var"}) {
    INFO(name);
    const Tensor value =
        Random(1).uniform_tensor(fast.parameter(name).shape(), DType::float64, 0.01, 0.02);
    CHECK(both([&](MultiLayerNetwork& network) { network.set_parameter(name, value); }).empty());
  }
}

TEST_CASE("a Winograd prediction does not depend on the rest of its batch") {
  const MultiLayerNetwork network(residual_block(DType::float32), {Helpers::cpu});
  const Tensor features = random_data(network.config(), 40).features;
  const Tensor together = network.output(features);
  for (const Index example : {0, 21, 39}) {
    CHECK(network.output(features.rows(example, 1)) == Tensor(together.rows(example, 1)));
  }
}

}  // namespace
}  // namespace lamina::test
