#include <cmath>
#include <numeric>
#include <thread>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Values = std::vector<double>;

NetworkConfig image_network() {
  return network_of({2, 9, 8},
                    {Conv2D{.n_out = 7, .kernel = 3}, BatchNorm{}, ActivationLayer{Activation::elu},
                     Pool2D{.kernel = 2}, Dropout{}, Dense{.n_out = 11}, BatchNorm{}},
                    DType::float32);
}

MultiLayerNetwork trained_image_network(Helpers helpers = Helpers::cpu) {
  MultiLayerNetwork network(image_network(), {helpers});
  network.fit(random_data(network.config(), 6));
  return network;
}

double variance_of(const Tensor& tensor) {
  const Values values = values_of(tensor);
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
         static_cast<double>(values.size());
}

TEST_CASE("weights start with the variance of their scheme") {
  const MultiLayerNetwork network(network_of(
      {40, 8, 8},
      {Conv2D{.n_out = 120, .kernel = 3, .stride = {2, 3}},
       Dense{.n_out = 100, .weight_init = WeightInit::he, .bias_init = 0.5}, Dense{.n_out = 400}}));
  CHECK(variance_of(network.parameter("0.weight")) ==
        Approx(2.0 / (360 + 1080 / 6.0)).epsilon(0.03));
  CHECK(variance_of(network.parameter("1.weight")) == Approx(2.0 / 720).epsilon(0.03));
  CHECK(variance_of(network.parameter("2.weight")) == Approx(2.0 / 500).epsilon(0.03));
  CHECK(values_of(network.parameter("0.bias")) == Values(120, 0));
  CHECK(values_of(network.parameter("1.bias")) == Values(100, 0.5));

  NetworkConfig reseeded = network.config();
  ++reseeded.seed;
  CHECK(parameters_of(MultiLayerNetwork(network.config())) == parameters_of(network));
  CHECK(MultiLayerNetwork(reseeded).parameter("0.weight") != network.parameter("0.weight"));
}

TEST_CASE("the default activation reaches convolutions, dense and activation layers only") {
  NetworkConfig config = network_of({1, 4, 4}, {Conv2D{.n_out = 2, .kernel = 1}, BatchNorm{},
                                                ActivationLayer{}, Dense{.n_out = 2}});
  config.defaults.activation = Activation::tanh;
  const Graph graph(config);
  std::vector<Activation> found;
  for (const Layer& layer : graph.layers()) found.push_back(layer.activation);
  using enum Activation;
  CHECK(found == std::vector{tanh, identity, tanh, tanh, softmax});
}

TEST_CASE("an example's output is the same alone, beside a large one, and after save and load") {
  const MultiLayerNetwork network = trained_image_network();
  Tensor features = random_data(network.config(), 300).features;  // more than one part
  for (float& value : features.values<float>().first(144)) value *= 1e6;
  const Tensor together = network.output(features);
  for (const Index example : {1, 17, 299}) {
    CHECK(network.output(features.rows(example, 1)) == Tensor(together.rows(example, 1)));
  }
  const TempFolder folder;
  network.save(folder / "m.safetensors");
  CHECK(MultiLayerNetwork::load(folder / "m.safetensors", {Helpers::cpu}).output(features) ==
        together);
}

TEST_CASE("eight threads that share a model each get the serial answer") {
  const MultiLayerNetwork network =
      trained_image_network(GENERATE(Helpers::cpu, Helpers::reference));
  constexpr Index callers = 8;
  std::vector<DataSet> data;
  std::vector<Tensor> outputs;
  std::vector<NamedTensors> gradients;
  for (Index i = 0; i < callers; ++i) {
    data.push_back(random_data(network.config(), 2 + i % 3, i));
    outputs.push_back(network.output(data[i].features));
    gradients.push_back(network.gradients(data[i]).parameters);
  }
  std::vector<int> matches(callers);
  {
    std::vector<std::jthread> threads;
    threads.reserve(callers);
    for (Index i = 0; i < callers; ++i) {
      threads.emplace_back([&, i] {
        for (int n = 0; n < 10; ++n) {
          matches[i] += network.output(data[i].features) == outputs[i] ? 1 : 0;
        }
        matches[i] += network.gradients(data[i]).parameters == gradients[i] ? 1 : 0;
      });
    }
  }
  CHECK(matches == std::vector<int>(callers, 11));
}

TEST_CASE("activations give every layer's output, fused or not") {
  const Mode mode = GENERATE(Mode::inference, Mode::training);
  const MultiLayerNetwork network(image_network(), {Helpers::cpu});
  const DataSet batch = random_data(network.config(), 4);
  const NamedTensors outputs = network.activations(batch.features, mode);
  REQUIRE(outputs.size() == 8);
  CHECK(outputs.at("3").shape() == Shape{4, 7, 3, 3});
  CHECK(outputs.at("1") != outputs.at("2"));
  CHECK((outputs.at("3") == outputs.at("4")) == (mode == Mode::inference));
  if (mode == Mode::training) {
    CHECK(outputs.at("7") == network.gradients(batch).output);
  } else {  // prediction folds batch norm into the convolution, which rounds differently
    CHECK_THAT(mismatch({{"7", outputs.at("7")}}, {{"7", network.output(batch.features)}}, 1e-6),
               Catch::Equals(""));
  }
  const MultiLayerNetwork reference(image_network(), {Helpers::reference});
  CHECK_THAT(mismatch(outputs, reference.activations(batch.features, mode), 1e-4),
             Catch::Equals(""));
  CHECK(network.score(batch, Mode::training) == network.gradients(batch).score);
}

TEST_CASE("the plan fuses, drops and converts only where it gains") {
  const Blueprint blueprint(image_network(), {Helpers::cpu});
  const auto steps_of = [&](const PlanKey& key) {
    std::string text;
    for (const Step& step : make_plan(blueprint, key).steps) {
      text += step.is_dropped() ? '-' : static_cast<char>('0' + step.layers.size());
    }
    return text;  // the layers that each step covers
  };
  CHECK(steps_of(PlanKey::training(4)) == "12110111");
  CHECK(steps_of({.batch = 4}) == "31-0111");
  const Plan training = make_plan(blueprint, PlanKey::training(64));
  CHECK(training.values[training.value_of(PlanInput::Role::features)].gradient == no_block);
  CHECK(make_plan(blueprint, {.batch = 64}).arenas[0].bytes < training.arenas[0].bytes);
}

TEST_CASE("a layer that the CPU helpers decline runs on the reference, with the reason") {
  const NetworkConfig config =
      network_of({1, 2, 2}, {Conv2D{.n_out = 2, .kernel = 3, .padding = 5000, .dilation = 5000}});
  const Blueprint blueprint(config, {Helpers::cpu});
  CHECK(blueprint.assignments[0].backend == &reference_backend());
  CHECK_THAT(blueprint.assignments[0].passed_over.at(0), Contains("cpu: the padded input"));
  CHECK(std::isfinite(MultiLayerNetwork(config, {Helpers::cpu}).fit(random_data(config, 2))));
}

TEST_CASE("features and labels are taken in the forms that people have") {
  const MultiLayerNetwork network(network_of({1, 2, 3}, {Conv2D{.n_out = 2, .kernel = 2}}));
  const Values pixels{0, 0.2, 0.4, 0.6, 0.8, 1};
  const Tensor expected = network.output(Tensor({1, 1, 2, 3}, pixels));
  for (const Shape& shape : {Shape{1, 6}, Shape{1, 2, 3}, Shape{1, 2, 3, 1}}) {
    CHECK(network.output(Tensor(shape, pixels)) == expected);
  }
  CHECK(network.output(Tensor({1, 6}, std::vector<std::uint8_t>{0, 51, 102, 153, 204, 255})) ==
        expected);

  for (const Tensor& labels :
       {Tensor({1}, std::vector<Index>{2}), Tensor({1, 1}, std::vector<std::uint8_t>{2}),
        Tensor({1}, Values{2}), Tensor({1, 3}, std::vector<float>{0, 0, 1}),
        Tensor({1, 3}, std::vector<std::uint8_t>{0, 0, 1})}) {
    CHECK(network.score({Tensor({1, 6}, pixels), labels}) == Approx(-std::log(expected.at(2))));
  }
}

TEST_CASE("features and labels that do not fit are refused with the remedy") {
  MultiLayerNetwork network(network_of({3, 4, 5}, {}));
  const auto error = [&](const Shape& features, const Tensor& labels) {
    return input_error_of([&] { network.fit({Tensor(features), labels}); });
  };
  const Tensor two({2}, DType::int64);
  CHECK_THAT(error({2, 59}, two), Contains("[2, 59]") && Contains("[N, 3, 4, 5]"));
  CHECK_THAT(error({2, 4, 5, 3}, two), Contains("channels first"));
  CHECK_THAT(error({3, 4, 5}, two), Contains("first axis of 1"));
  CHECK_THAT(error({0, 60}, two), Contains("no examples"));
  CHECK_THAT(error({3, 60}, two), Contains("one label for each"));
  CHECK_THAT(error({2, 60}, Tensor({2, 4})), Contains("[2, 3]"));
  for (const double id : {3.0, -1.0, 0.5, std::nan("")}) {
    CHECK_THAT(error({2, 60}, Tensor({2}, Values{0, id})),
               Contains("example 1") && Contains("0 to 2"));
  }
  CHECK(network.iteration() == 0);
  CHECK_THAT(input_error_of([&] { (void)network.parameter("0.wieght"); }),
             Contains("mean \"0.weight\""));
  CHECK_THAT(input_error_of([&] { network.set_parameter("0.bias", two); }), Contains("[3]"));
}

TEST_CASE("evaluation counts as it is done by hand") {
  MultiLayerNetwork network(network_of({4}, {Output{.n_out = 4, .l2 = 0.5}}));
  const Tensor identity({4, 4}, Values{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
  network.set_parameter("0.weight", identity);
  Values features;
  for (const Index predicted : {0, 0, 1, 1, 1, 0}) {
    for (const double value : values_of(identity.rows(predicted, 1))) features.push_back(value);
  }
  const DataSet data{Tensor({6, 4}, features), Tensor({6}, std::vector<Index>{0, 0, 0, 1, 2, 2})};
  InMemoryIterator batches(data, {.batch_size = 4});
  for (const Evaluation& result : {network.evaluate(data), network.evaluate(batches)}) {
    CHECK(result.examples() == 6);
    CHECK(result.accuracy() == 0.5);
    CHECK(result.confusion(0, 1) == 1);
    CHECK(result.confusion(1, 0) == 0);
    CHECK(result.precision(1) == Approx(1.0 / 3));
    CHECK(result.recall(1) == 1);
    CHECK(result.f1(1) == 0.5);
    CHECK(result.precision(2) == 0);
    CHECK(result.recall() == Approx((2.0 / 3 + 1 + 0) / 3));  // class 3 never occurs
    CHECK(result.score() == Approx(std::log(std::exp(1) + 3) - 0.5 + 1));
  }
}

}  // namespace
}  // namespace lamina::test
