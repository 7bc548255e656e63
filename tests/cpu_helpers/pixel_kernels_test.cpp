// Shapes and values that reach the special paths for today's image networks.

#include <cmath>
#include <limits>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

void check_on_each_set(const NetworkConfig& config, const DataSet& batch, double tolerance) {
  const NamedTensors expected = trace(*make_engine(config, reference_backend()), batch);
  for (const Backend* backend : host_backends()) {
    if (backend == &reference_backend()) continue;
    INFO(label_of(*backend) << ": " << config.to_json());
    const NamedTensors actual = trace(*make_engine(config, *backend, {.threads = 1}), batch);
    CHECK_THAT(mismatch(actual, expected, tolerance), Catch::Equals(""));
    CHECK(trace(*make_engine(config, *backend, {.threads = 3}), batch) == actual);
  }
}

TEST_CASE("sliding depthwise windows agree with the reference at any width and padding") {
  Random random(3);
  for (const Index taps : {1, 2, 3, 5, 7}) {
    for (int round = 0; round < 6; ++round) {
      const Index padding = random.below(taps + 2);
      const Index width = std::max<Index>(taps - 2 * padding, 1) + random.below(round < 3 ? 4 : 30);
      const NetworkConfig config = network_of({2 + random.below(40), 3, width},
                                              {DepthwiseConv2D{.multiplier = round == 5 ? 2 : 1,
                                                               .kernel = {2, taps},
                                                               .stride = 1 + round % 2,
                                                               .padding = {1, padding}}},
                                              DType::float32);
      check_on_each_set(config, random_data(config, 2), 2e-5);
    }
  }
}

TEST_CASE("a loss with positions across the lanes agrees with the reference") {
  const Loss loss = GENERATE(Loss::negative_log_likelihood, Loss::binary_cross_entropy, Loss::mse,
                             Loss::mae, Loss::huber);
  // The image makes several tasks, and none is a whole number of vectors.
  const NetworkConfig config = network_of(
      {3, 75, 77},
      {LossLayer{
          .loss = loss, .delta = loss == Loss::huber ? 0.5 : 1, .class_weights = {0.5, 1, 3}}});
  DataSet batch = random_data(config, 2);
  batch.labels = Random(2).uniform_tensor(batch.features.shape(), DType::float64);
  check_on_each_set(config, batch, 1e-12);
}

TEST_CASE("a NaN at an unlabelled pixel reaches neither the loss nor a gradient") {
  const LossLayer loss =
      GENERATE(LossLayer{}, LossLayer{.activation = Activation::tanh, .loss = Loss::mse});
  const NetworkConfig config = network_of({3, 5, 7}, {loss});
  DataSet batch = random_data(config, 1);
  batch.features.values<double>()[9] = std::nan("");
  batch.labels = Tensor({1, 5, 7}, DType::int64);
  batch.labels.values<std::int64_t>()[9] = -1;
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    const NamedTensors results = trace(*make_engine(config, *backend), batch);
    CHECK(std::isfinite(results.at("score").at(0)));
    for (const double gradient : values_of(results.at("features.grad"))) {
      CHECK(std::isfinite(gradient));
    }
  }
}

TEST_CASE("swish and gelu in float32 are right to a few units in the last place, at any size") {
  const Activation activation = GENERATE(Activation::swish, Activation::gelu);
  constexpr float most = std::numeric_limits<float>::max();
  std::vector<float> inputs{-most, -1e30F, -200, -88.5F, -1e-30F, 0, 88.5F, 200, 1e30F, most};
  for (int i = -300; i <= 300; ++i) inputs.push_back(static_cast<float>(i) / 31);
  const NetworkConfig config =
      network_of({std::ssize(inputs) + 1}, {ActivationLayer{activation}}, DType::float32);
  Tensor features(config.input.batched(1), DType::float32);
  *std::ranges::copy(inputs, features.values<float>().begin()).out = std::nanf("");
  for (const Backend* backend : host_backends()) {
    const std::vector<double> outputs =
        values_of(first_output(*make_engine(config, *backend), features));
    double worst = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const double x = inputs[i];
      const double gate = activation == Activation::swish ? 1 / (1 + std::exp(-x))
                                                          : std::erfc(-x / std::sqrt(2)) / 2;
      const double error = std::abs(outputs[i] - x * gate) / std::max(std::abs(x * gate), 0.1);
      if (!(error <= worst) && !std::isnan(worst)) worst = error;
    }
    INFO(label_of(*backend));
    CHECK(worst < 6e-7);
    CHECK(std::isnan(outputs.back()));
  }
}

TEST_CASE("group norm keeps its precision where a mean is far from zero") {
  const NetworkConfig config = network_of({6, 61, 50}, {GroupNorm{.groups = 2}});
  DataSet batch = random_data(config, 3);
  for (double& value : batch.features.values<double>()) value += 1e5;
  check_on_each_set(config, batch, 1e-7);
}

}  // namespace
}  // namespace lamina::test
