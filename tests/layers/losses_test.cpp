// The losses, against values that are worked out by hand.

#include <cmath>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Numbers = std::vector<double>;
using Ids = std::vector<Index>;

MultiLayerNetwork loss_alone(const Shape& input, const LossLayer& loss) {
  return MultiLayerNetwork(network_of(input, {loss}),
                           {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
}

Activation activation_in(const std::string& layer) {
  return Graph(NetworkConfig::from_json(R"({"input": [3], "layers": [)" + layer + "]}"))
      .layers()
      .back()
      .activation;
}

TEST_CASE("mae is the mean size of the errors, and has no slope where there is none") {
  const MultiLayerNetwork network = loss_alone({4}, {.loss = Loss::mae});
  const BackwardResult result = network.backward(
      {Tensor({1, 4}, Numbers{1, 2, 3, 4}), Tensor({1, 4}, Numbers{4, 2, 2.5, 4.5})});
  CHECK(result.score == 1);
  CHECK(values_of(result.input_gradient) == Numbers{-0.25, 0, 0.25, -0.25});
}

TEST_CASE("huber is a parabola up to delta, and a line beyond it") {
  const MultiLayerNetwork network = loss_alone({2}, {.loss = Loss::huber, .delta = 2});
  const BackwardResult result =
      network.backward({Tensor({1, 2}, Numbers{1, -5}), Tensor({1, 2}, Numbers{0, 0})});
  CHECK(result.score == (0.5 + 2 * (5 - 1)) / 2);
  CHECK(values_of(result.input_gradient) == Numbers{0.5, -1});
}

TEST_CASE("an example's loss is the mean over its labelled positions, or 0") {
  const MultiLayerNetwork network = loss_alone({2, 1, 3}, {});
  const double odds = std::log(3.0);  // gives class 0 the probability 3/4
  const double nan = std::nan("");
  const DataSet data{Tensor({2, 2, 1, 3}, Numbers{odds, odds, nan, 0, 0, 0, 1, 2, 3, 4, 5, nan}),
                     Tensor({2, 1, 3}, Ids{0, 1, -1, -1, -1, -1})};
  const double first = -(std::log(0.75) + std::log(0.25)) / 2;
  CHECK_THAT(values_of(network.losses(data)), Catch::Approx(Numbers{first, 0}));
  const BackwardResult result = network.backward(data);
  CHECK(result.score == Approx(first / 2));
  CHECK(result.output.shape() == Shape{2, 2, 1, 3});
  CHECK(result.output.at(3) == Approx(0.25));
  CHECK_THAT(values_of(result.input_gradient),
             Catch::Approx(Numbers{-1. / 16, 3. / 16, 0, 1. / 16, -3. / 16, 0, 0, 0, 0, 0, 0, 0}));

  const Evaluation evaluation = network.evaluate(data);
  CHECK(evaluation.examples() == 2);
  CHECK(evaluation.accuracy() == 0.5);
  CHECK(evaluation.confusion(1, 0) == 1);
}

TEST_CASE("one channel with a binary cross-entropy takes a mask with unlabelled pixels") {
  const MultiLayerNetwork network = loss_alone({1, 1, 3}, {.loss = Loss::binary_cross_entropy});
  const DataSet data{Tensor({1, 1, 1, 3}, Numbers{0, 9, 0}), Tensor({1, 1, 3}, Ids{1, -1, 0})};
  CHECK(network.score(data) == Approx(std::log(2.0)));
  CHECK(network.evaluate(data).accuracy() == 0.5);
}

TEST_CASE("-1 is a number like any other to a regression") {
  const MultiLayerNetwork network = loss_alone({1}, {.loss = Loss::mae});
  CHECK(network.score({Tensor({1, 1}, Numbers{1}), Tensor({1}, Ids{-1})}) == 2);
}

TEST_CASE("an output layer is a dense layer and a loss") {
  const Loss loss =
      GENERATE(Loss::negative_log_likelihood, Loss::binary_cross_entropy, Loss::mae, Loss::huber);
  const RuntimeConfig runtime{.helpers = GENERATE(Helpers::reference, Helpers::cpu)};
  const MultiLayerNetwork fused(network_of({5}, {Output{.n_out = 3, .loss = loss}}), runtime);
  const MultiLayerNetwork apart(network_of({5}, {Dense{.n_out = 3}, LossLayer{.loss = loss}}),
                                runtime);
  const DataSet data = random_data(fused.config(), 4);
  const auto results_of = [&](const MultiLayerNetwork& network) {
    NamedTensors tensors = network.gradients(data).parameters;
    tensors["output"] = network.output(data.features);
    tensors["losses"] = network.losses(data);
    return tensors;
  };
  CHECK_THAT(mismatch(results_of(apart), results_of(fused), 1e-14), Catch::Equals(""));
}

TEST_CASE("an activation that is left out follows the loss, but for an output with mse") {
  using enum Activation;
  const std::string output = R"({"type": "output", "n_out": 2, "loss": )";
  CHECK(activation_in(output + R"("binary_cross_entropy"})") == sigmoid);
  CHECK(activation_in(output + R"("huber"})") == identity);
  CHECK(activation_in(output + R"("mse"})") == softmax);
  CHECK(activation_in(R"({"type": "loss"})") == softmax);
  CHECK(activation_in(R"({"type": "loss", "loss": "mse"})") == identity);
  CHECK(Graph(network_of({3}, {Output{.n_out = 2, .loss = Loss::mae}})).layers()[0].activation ==
        identity);

  const std::string explicit_softmax = output + R"("mae", "activation": "softmax"})";
  CHECK(activation_in(explicit_softmax) == softmax);
  const auto config =
      NetworkConfig::from_json(R"({"input": [3], "layers": [)" + explicit_softmax + "]}");
  CHECK(Graph(NetworkConfig::from_json(config.to_json())).layers()[0].activation == softmax);
}

TEST_CASE("a loss's settings and labels are refused with their remedy") {
  const auto error_in = [](const std::string& layers) {
    return input_error_of([&] { (void)activation_in(layers); });
  };
  CHECK_THAT(error_in(R"({"type": "output", "n_out": 2, "loss": "binary_cross_entropy",
                          "activation": "softmax"})"),
             Contains("takes the activation sigmoid"));
  CHECK_THAT(error_in(R"({"type": "loss", "loss": "mae", "delta": 2})"), Contains("is for huber"));
  CHECK_THAT(error_in(R"({"type": "loss", "loss": "huber", "delta": 0})"), Contains("delta"));
  CHECK_THAT(error_in(R"({"type": "loss", "class_weights": [1, 2]})"), Contains("count is 3"));
  CHECK_THAT(error_in(R"({"type": "loss"}, {"type": "loss"})"), Contains("only the last"));

  const MultiLayerNetwork network(network_of({2, 2, 3}, {LossLayer{}}));
  const auto error_for = [&](const Tensor& labels) {
    return input_error_of([&] { (void)network.score({Tensor({1, 2, 2, 3}), labels}); });
  };
  CHECK_THAT(error_for(Tensor({1, 3, 2})), Contains("ids of [1, 2, 3] or targets of [1, 2, 2, 3]"));
  CHECK_THAT(error_for(Tensor({1, 2, 3}, Ids{0, 0, 0, 0, -2, 0})),
             Contains("example 0 at position 4 is -2"));
  // An output layer has no unlabelled examples, so labels of -1 and 1 cannot be misread.
  CHECK_THAT(
      input_error_of([] {
        (void)MultiLayerNetwork(network_of({2}, {})).score({Tensor({1, 2}), Tensor({1}, Ids{-1})});
      }),
      Contains("is -1"));
}

TEST_CASE("a network learns a class for each pixel") {
  NetworkConfig config = network_of({3, 6, 6}, {Conv2D{.n_out = 2, .kernel = 1}, LossLayer{}});
  config.updater = Adam{.learning_rate = 0.2};
  DataSet data = random_data(config, 8);
  for (Index i = 0; i < data.labels.size(); ++i) {
    data.labels.values<Index>()[i] = data.features.at(i / 36 * 108 + 36 + i % 36) > 0 ? 1 : 0;
  }
  MultiLayerNetwork network(config);
  for (int step = 0; step < 100; ++step) network.fit(data);
  CHECK(network.evaluate(data).accuracy() > 0.98);
}

}  // namespace
}  // namespace lamina::test
