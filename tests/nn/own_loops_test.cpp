// The parts of a training step, as a loop of the user's own calls them.

#include <cmath>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

/// It has the layers that differ between the modes, and a branch from the features.
NetworkConfig modal_network(const LayerConfig& end = Output{.n_out = 3}) {
  return NetworkConfig::builder()
      .dtype(DType::float64)
      .input({3, 5, 4})
      .l2(0.01)
      .updater(Adam{.learning_rate = 0.01, .clip_norm = 0.5})
      .layer(Conv2D{.n_out = 3, .kernel = 3, .padding = 1})
      .layer(BatchNorm{.activation = Activation::tanh}, {"norm"})
      .layer(Add{}, {.inputs = {"norm", "input"}})
      .layer(Dropout{.rate = 0.3})
      .layer(end)
      .build();
}

double dot(TensorView left, TensorView right) {
  double sum = 0;
  for (Index i = 0; i < left.size(); ++i) sum += left.at(i) * right.at(i);
  return sum;
}

/// Of `function` at `point`, along `direction`.
template <class Function>
double slope_along(const Function& function, const Tensor& point, const Tensor& direction) {
  const auto at = [&](double step) {
    Tensor moved = point;
    for (Index i = 0; i < moved.size(); ++i) moved.values<double>()[i] += step * direction.at(i);
    return function(moved);
  };
  return (at(1e-6) - at(-1e-6)) / 2e-6;
}

TEST_CASE("both kinds of backward match finite differences, in either mode") {
  const Mode mode = GENERATE(Mode::inference, Mode::training);
  const LayerConfig end =
      GENERATE(as<LayerConfig>{}, Output{.n_out = 3}, LossLayer{}, LossLayer{.loss = Loss::huber});
  MultiLayerNetwork network(modal_network(end),
                            {.helpers = GENERATE(Helpers::reference, Helpers::cpu),
                             .workspace = {GENERATE(WorkspaceMode::enabled, WorkspaceMode::none)}});
  const DataSet data = random_data(network.config(), 4);
  network.fit(data);  // so that the running statistics are not zeros and ones
  Random random(3);
  const auto like = [&](const Tensor& other) {
    return random.uniform_tensor(other.shape(), DType::float64, -1, 1);
  };
  const Tensor upstream = like(network.output(data.features));
  const auto check_slopes = [&](const BackwardResult& result, const auto& function) {
    const Tensor across = like(data.features);
    CHECK(dot(result.input_gradient, across) ==
          Approx(slope_along(function, data.features, across)).epsilon(1e-6));
    for (const std::string name : {"0.weight", "norm.weight"}) {
      const Tensor values = network.parameter(name);
      const Tensor direction = like(values);
      const auto with_values = [&](const Tensor& moved) {
        network.set_parameter(name, moved);
        return function(data.features);
      };
      CHECK(dot(result.gradients.at(name), direction) ==
            Approx(slope_along(with_values, values, direction)).epsilon(1e-6));
      network.set_parameter(name, values);
    }
    CHECK(result.statistics.size() == (mode == Mode::training ? 2 : 0));
  };
  check_slopes(network.backward(data, mode),
               [&](const Tensor& x) { return network.score({x, data.labels}, mode); });
  check_slopes(network.backward(data.features, upstream, mode),
               [&](const Tensor& x) { return dot(network.output(x, mode), upstream); });
}

TEST_CASE("the gradient of the input passes through frozen layers, and keeps flat rows flat") {
  NetworkConfig config = modal_network();
  const DataSet data = random_data(config, 2);
  const Tensor expected = MultiLayerNetwork(config).backward(data, Mode::inference).input_gradient;
  config.frozen_through = "4";
  const BackwardResult result = MultiLayerNetwork(config).backward(
      {Tensor(data.features).reshape({2, 60}), data.labels}, Mode::inference);
  CHECK(result.input_gradient == Tensor(expected).reshape({2, 60}));
  CHECK(result.gradients.empty());
}

TEST_CASE("backward and apply_gradients take the step that fit does") {
  MultiLayerNetwork whole(modal_network());
  MultiLayerNetwork in_parts = whole.clone();
  for (std::uint64_t step = 0; step < 3; ++step) {
    const DataSet batch = random_data(whole.config(), 4, step);
    const BackwardResult result = in_parts.backward(batch);
    CHECK(whole.fit(batch) == Approx(result.score).epsilon(1e-14));
    in_parts.apply_gradients(result.gradients, result.statistics);
  }
  // The first convolution adds in another order if it must give its input's gradient. Adam
  // magnifies that rounding in its bias, whose gradient batch norm cancels.
  for (const char* name : {"0.weight", "norm.weight", "norm.running_var", "4.weight", "4.bias"}) {
    CHECK_THAT(mismatch({{name, in_parts.parameter(name)}}, {{name, whole.parameter(name)}}, 1e-12),
               Catch::Equals(""));
  }
  CHECK(in_parts.iteration() == 3);

  const Tensor statistic = in_parts.parameter("norm.running_mean");
  in_parts.apply_gradients(in_parts.gradients(random_data(whole.config(), 4)).parameters);
  CHECK(in_parts.parameter("norm.running_mean") == statistic);
}

TEST_CASE("gradients and apply_gradients give the bits of fit, where there are no statistics") {
  NetworkConfig config = modal_network();
  config.layers[1].config = ActivationLayer{Activation::tanh};
  MultiLayerNetwork whole(config);
  MultiLayerNetwork in_parts(config);
  for (std::uint64_t step = 0; step < 3; ++step) {
    const DataSet batch = random_data(config, 4, step);
    whole.fit(batch);
    in_parts.apply_gradients(in_parts.gradients(batch).parameters);
  }
  CHECK((whole.to_bytes() == in_parts.to_bytes()));
}

TEST_CASE("wrong gradients are refused, and change nothing") {
  MultiLayerNetwork network(modal_network());
  const std::vector<std::byte> before = network.to_bytes();
  const DataSet data = random_data(network.config(), 2);
  CHECK_THAT(input_error_of([&] { (void)network.backward(data.features, Tensor({3, 2})); }),
             Contains("is [3, 2], but should be [2, 3]"));

  const NamedTensors right = network.gradients(data).parameters;
  const auto error_with = [&](const std::string& name, const Tensor& gradient) {
    NamedTensors gradients = right;
    gradients[name] = gradient;
    return input_error_of([&] { network.apply_gradients(gradients); });
  };
  CHECK_THAT(error_with("4.bias", Tensor({4})), Contains("\"4.bias\" is [4], but should be [3]"));
  CHECK_THAT(error_with("4.bais", Tensor({3})), Contains("did you mean"));
  CHECK_THAT(error_with("norm.running_var", Tensor({3})), Contains("a running statistic"));
  CHECK_THAT(input_error_of([&] { network.apply_gradients({}); }), Contains("no gradient for"));
  CHECK_THROWS_AS(error_with("4.bias", Tensor({3}, std::vector{0.0, std::nan(""), 0.0})),
                  DivergenceError);
  CHECK(network.to_bytes() == before);
}

TEST_CASE("an example's weight counts as that many copies of it") {
  const Loss loss = GENERATE(Loss::negative_log_likelihood, Loss::binary_cross_entropy, Loss::mse);
  const MultiLayerNetwork network(network_of({2}, {Output{.n_out = 3, .loss = loss}}),
                                  {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const DataSet weighted{Tensor({3, 2}, std::vector<double>{1, 2, 3, 4, 5, 6}),
                         Tensor({3}, std::vector<Index>{0, 1, 2}),
                         Tensor({3}, std::vector<float>{2, 0, 1})};
  const DataSet copied{Tensor({3, 2}, std::vector<double>{1, 2, 1, 2, 5, 6}),
                       Tensor({3}, std::vector<Index>{0, 0, 2})};
  CHECK_THAT(
      mismatch(network.gradients(weighted).parameters, network.gradients(copied).parameters, 1e-14),
      Catch::Equals(""));
  CHECK(network.evaluate(weighted).score() == Approx(network.score(copied)));
  const Tensor losses = network.losses(weighted);
  CHECK(losses.at(1) > 0);
  CHECK(dot(losses, weighted.weights) / 3 == Approx(network.score(weighted)));
}

TEST_CASE("weights follow their examples through shuffled batches, and wrong ones are refused") {
  const Tensor numbers({5}, std::vector<float>{0, 1, 2, 3, 4});
  InMemoryIterator batches({numbers, numbers, numbers}, {.batch_size = 2});
  DataSet batch;
  while (batches.next(batch)) CHECK(batch.weights == batch.labels);
  REQUIRE(InMemoryIterator({numbers, numbers}).next(batch));
  CHECK(batch.weights.size() == 0);

  MultiLayerNetwork network(network_of({1}, {}));
  const auto error_with = [&](const Tensor& weights) {
    return input_error_of([&] { network.fit(Tensor({2, 1}), Tensor({2}), weights); });
  };
  CHECK_THAT(error_with(numbers), Contains("are [5], but should be [2]"));
  CHECK_THAT(error_with(Tensor({2}, std::vector{1.0, std::nan("")})), Contains("example 1 is nan"));
}

TEST_CASE("each example's loss is right over several parts of a prediction") {
  const MultiLayerNetwork network(network_of({2}, {}));
  const DataSet data = random_data(network.config(), 600);
  const Tensor losses = network.losses(data);
  const Tensor outputs = network.output(data.features);
  for (const Index n : {0, 255, 256, 599}) {
    CHECK(losses.at(n) == Approx(-std::log(outputs.at(3 * n + std::lround(data.labels.at(n))))));
  }
}

TEST_CASE("a live network's learning rate can be set and scaled, and a model keeps both") {
  NetworkConfig config = network_of({2}, {});
  config.updater = Sgd{.learning_rate = 0.5};
  MultiLayerNetwork network(config);
  const DataSet data = random_data(config, 3);
  network.set_learning_rate(ExponentialSchedule{.initial = 0.25, .decay = 0.5});
  network.set_learning_rate_factor(0.5);
  network.end_epoch();
  network = MultiLayerNetwork::from_bytes(network.to_bytes());
  REQUIRE(network.learning_rate() == 0.0625);

  const double gradient = network.gradients(data).parameters.at("0.bias").at(0);
  network.fit(data);
  CHECK(network.parameter("0.bias").at(0) == Approx(-0.0625 * gradient));
  CHECK_THAT(input_error_of([&] { network.set_learning_rate(-1.0); }), Contains("learning_rate"));
  CHECK_THAT(input_error_of([&] { network.set_learning_rate_factor(-1); }), Contains("factor"));
  CHECK(network.learning_rate() == 0.0625);
}

TEST_CASE("a network moves a share of the way to another, statistics and predictions included") {
  MultiLayerNetwork trained(modal_network());
  MultiLayerNetwork follower(modal_network(), {.helpers = Helpers::cpu});
  const DataSet data = random_data(trained.config(), 4);
  trained.fit(data);
  const NamedTensors before = parameters_of(follower);
  (void)follower.output(data.features);  // packs its weights
  follower.move_toward(trained, 0.25);
  for (const auto& [name, old] : before) {
    CHECK(follower.parameter(name).at(0) ==
          Approx(0.75 * old.at(0) + 0.25 * trained.parameter(name).at(0)));
  }
  follower.move_toward(trained, 1);
  CHECK(parameters_of(follower) == parameters_of(trained));
  CHECK(follower.output(data.features) == trained.output(data.features));

  const MultiLayerNetwork other(modal_network(Output{.n_out = 4}));
  CHECK_THAT(input_error_of([&] { follower.move_toward(other, 0.5); }), Contains("4.weight"));
  CHECK_THAT(input_error_of([&] { follower.move_toward(trained, 2); }), Contains("0 to 1"));
  CHECK(parameters_of(follower) == parameters_of(trained));
}

}  // namespace
}  // namespace lamina::test
