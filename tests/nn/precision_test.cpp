// runtime.precision as a caller of the network meets it.

#include <cmath>

#include <catch2/catch.hpp>

#include "core/half.hpp"
#include "nn/model/network_state.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

RuntimeConfig in_precision(Precision precision, Helpers helpers = Helpers::cpu, Index threads = 1) {
  return {.helpers = helpers, .threads = threads, .precision = precision};
}

NetworkConfig small_convolutional() {
  NetworkConfig config =
      network_of({3, 10, 10},
                 {Conv2D{.n_out = 8, .kernel = 3}, BatchNorm{}, ActivationLayer{Activation::relu},
                  DepthwiseConv2D{.kernel = 3}, Dense{.n_out = 9, .activation = Activation::tanh}},
                 DType::float32);
  config.defaults.l2 = 1e-3;
  config.updater = Adam{};
  return config;
}

/// y = w * x + b, with a squared error.
MultiLayerNetwork line_in(const RuntimeConfig& runtime, float weight,
                          const Updater& updater = Sgd{}) {
  NetworkConfig config =
      network_of({1}, {Output{.n_out = 1, .activation = Activation::identity, .loss = Loss::mse}},
                 DType::float32);
  config.updater = updater;
  MultiLayerNetwork network(config, runtime);
  network.set_parameter("0.weight", TensorView({1, 1}, &weight));
  return network;
}

DataSet point(float x, float y) {
  return {Tensor(TensorView({1, 1}, &x)), Tensor(TensorView({1, 1}, &y))};
}

LossScale& loss_scale_of(MultiLayerNetwork& network) {
  return engine_of(network).progress().loss_scale;
}

TEST_CASE("a product rounds both operands each way, and nothing else") {
  const Precision type = GENERATE(Precision::bfloat16, Precision::float16);
  const float w = 1.2345F;
  const float x = 0.7654F;
  const float bias = 0.011111F;
  MultiLayerNetwork network =
      line_in(in_precision(type, GENERATE(Helpers::reference, Helpers::cpu)), w);
  network.set_parameter("0.bias", TensorView({1}, &bias));
  const BackwardResult result = network.backward(point(x, 0.5));

  const float output = rounded(w, type) * rounded(x, type) + bias;
  const float slope = 2 * (output - 0.5F);
  CHECK(result.output.at(0) == output);
  CHECK(network.output(point(x, 0).features).at(0) == output);
  CHECK(result.score == Approx(slope * slope / 4));
  CHECK(result.gradients.at("0.bias").at(0) == slope);
  CHECK(result.gradients.at("0.weight").at(0) == rounded(slope, type) * rounded(x, type));
  CHECK(result.input_gradient.at(0) == rounded(slope, type) * rounded(w, type));
  CHECK(network.parameter("0.weight").at(0) == w);
}

TEST_CASE("float16 gives gradients unscaled, however small or large they are") {
  const MultiLayerNetwork network = line_in(in_precision(Precision::float16), 0);
  const float label =
      GENERATE(-0x1p-30F, -0x1p12F);  // the first is far below float16's least value
  const BackwardResult result = network.backward(point(1, label));
  CHECK(result.gradients.at("0.weight").at(0) == -2 * label);
  CHECK(result.score == label * label);

  const float given = GENERATE(0x1p-60F, 1.0F, 0x1p40F);
  const DataSet data = point(3, given);
  CHECK(network.backward(data.features, data.labels).gradients.at("0.weight").at(0) == 3 * given);
}

TEST_CASE("a float16 step that overflows changes nothing, is counted, and halves the scale") {
  const Updater adam = Adam{.learning_rate = 0.25};
  MultiLayerNetwork network = line_in(
      in_precision(Precision::float16, GENERATE(Helpers::reference, Helpers::cpu)), 0, adam);
  // The slope is 4, so the scales from 2^16 to 2^14 take it past 65504.
  for (const double scale : {0x1p16, 0x1p15, 0x1p14}) {
    CHECK(network.loss_scale() == scale);
    CHECK(state_of(network).solver.step(point(1, -2)).score == 4);
    CHECK(network.parameter("0.weight").at(0) == 0);
  }
  state_of(network).solver.step(point(1, -2));
  CHECK(network.iteration() == 4);
  CHECK(network.skipped_steps() == 3);
  // Adam's first update is as long as its rate, unless it counts the skipped steps as its own.
  CHECK(network.parameter("0.weight").at(0) == Approx(-0.25));
}

TEST_CASE("the loss scale doubles after a long run of clean steps, up to its ceiling") {
  MultiLayerNetwork network = line_in(in_precision(Precision::float16), 0);
  for (Index step = 1; step < LossScale::growth_interval; ++step) network.fit(point(1, 0));
  CHECK(loss_scale_of(network).value == 0x1p16);
  network.fit(point(1, 0));
  CHECK(loss_scale_of(network) == LossScale{.value = 0x1p17});
  loss_scale_of(network) = {LossScale::ceiling, LossScale::growth_interval - 1};
  network.fit(point(1, 0));
  CHECK(loss_scale_of(network).value == LossScale::ceiling);
}

TEST_CASE("a loss scale at its floor is a divergence, as are values past float16's range") {
  MultiLayerNetwork network = line_in(in_precision(Precision::float16), 1);
  CHECK_THROWS_WITH(network.fit(point(1e5, 0)), Contains("65504") && Contains("bfloat16"));
  for (int step = 0; step < 16; ++step) network.fit(point(1, 1e6));
  CHECK_THROWS_AS(network.fit(point(1, 1e6)), DivergenceError);
  CHECK_THROWS_WITH(network.fit(point(1, 1e6)), Contains("floor") && Contains("iteration 16"));
  CHECK(network.parameter("0.weight").at(0) == 1);
  CHECK(std::isfinite(line_in(in_precision(Precision::bfloat16), 1).fit(point(1e5, 1e6))));
}

TEST_CASE("half precision follows float32's training, with its penalty and its clipping") {
  NetworkConfig config = small_convolutional();
  config.defaults.l2 = 0.1;
  config.updater = Sgd{.learning_rate = 0.1, .clip_norm = GENERATE(0.5, 100.0)};
  const auto [type, tolerance] =
      GENERATE(std::pair(Precision::bfloat16, 0x1p-4), std::pair(Precision::float16, 0x1p-7));
  const auto change_in = [&](Precision precision) {
    MultiLayerNetwork network(config, in_precision(precision));
    NamedTensors changes{{"4.weight", network.parameter("4.weight")}};
    network.fit(random_data(config, 16));
    const Tensor after = network.parameter("4.weight");
    for (Index i = 0; i < after.size(); ++i)
      changes["4.weight"].values<float>()[i] -= after.values<float>()[i];
    return changes;
  };
  CHECK(mismatch(change_in(type), change_in(Precision::full), tolerance) == "");
  CHECK(mismatch(change_in(type), change_in(Precision::full), 1e-5) != "");
}

TEST_CASE("half precision has the same bits at any thread count, and across a stored model") {
  const NetworkConfig config = small_convolutional();
  const Precision type = GENERATE(Precision::bfloat16, Precision::float16);
  const auto train = [&](MultiLayerNetwork& network, std::uint64_t first, std::uint64_t end) {
    for (std::uint64_t step = first; step < end; ++step) network.fit(random_data(config, 12, step));
  };
  MultiLayerNetwork whole(config, in_precision(type));
  MultiLayerNetwork half_way(config, in_precision(type, Helpers::cpu, 3));
  // So high that the break comes among skipped steps.
  if (type == Precision::float16)
    loss_scale_of(whole).value = loss_scale_of(half_way).value = 0x1p24;
  train(whole, 0, 10);
  train(half_way, 0, 2);
  auto resumed =
      MultiLayerNetwork::from_bytes(half_way.to_bytes(), in_precision(type, Helpers::cpu, 2));
  train(resumed, 2, 10);
  CHECK((resumed.to_bytes() == whole.to_bytes()));
  CHECK((whole.skipped_steps() > 2) == (type == Precision::float16));
  CHECK(whole.skipped_steps() < 9);
}

TEST_CASE("half precision is refused for a float64 network") {
  Config config{.network = network_of({2}, {})};
  config.runtime.precision = GENERATE(Precision::bfloat16, Precision::float16);
  CHECK_THAT(input_error_of([&] { (void)Config::from_json(config.to_json()); }),
             Contains("runtime.precision") && Contains("network.dtype"));
  CHECK_THAT(input_error_of([&] { MultiLayerNetwork(config.network, config.runtime); }),
             Contains("runtime.precision") && Contains("network.dtype"));
}

TEST_CASE("the keys of half precision survive the round trip, and summary says what to expect") {
  Config config{.network = small_convolutional(), .runtime = in_precision(Precision::float16)};
  config.runtime.cpu.amx = true;
  const RuntimeConfig again = Config::from_json(config.to_json()).runtime;
  CHECK((again.precision == Precision::float16 && again.cpu.amx));
  CHECK_THAT(summary_of(config).to_text(),
             Contains("float16; no gain in speed on the cpu back end"));
  config.runtime.precision = Precision::full;
  CHECK_THAT(summary_of(config).to_text(), !Contains("precision"));
}

}  // namespace
}  // namespace lamina::test
