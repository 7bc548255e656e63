#include <fmt/core.h>
#include <catch2/catch.hpp>

#include <cmath>
#include <numeric>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "nn/model/model_file.hpp"
#include "optim/schedule.hpp"
#include "tests/support/dl4j.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::dl4j {
namespace {

using Catch::Contains;

/// Those layers by Deeplearning4j's maths, straight from its row of parameters.
double first_probability(const Numbers& p, const Numbers& x) {
  Numbers pooled(4);
  for (const int corner : {0, 1, 3, 4}) {
    Numbers y(6);  // with an empty channel at each end
    for (int c = 0; c < 4; ++c) {
      const double* w = &p[4 + 4 * c];
      const double z = std::tanh(p[c] + w[0] * x[corner] + w[1] * x[corner + 1] +
                                 w[2] * x[corner + 3] + w[3] * x[corner + 4]);
      const double deviation = std::pow(10, p[32 + c]);
      y[c + 1] = p[20 + c] * (z - p[28 + c]) / std::sqrt(deviation * deviation + 0.01) + p[24 + c];
    }
    for (int c = 0; c < 4; ++c) {
      const double squares = y[c] * y[c] + y[c + 1] * y[c + 1] + y[c + 2] * y[c + 2];
      pooled[c] += y[c + 1] * std::pow(1.5 + 0.3 * squares, -0.6) / 4;
    }
  }
  const auto logit = [&](int out) {
    return std::inner_product(pooled.begin(), pooled.end(), &p[36 + 4 * out], p[44 + out]);
  };
  return 1 / (1 + std::exp(logit(1) - logit(0)));
}

/// Its two outputs are its two inputs.
void add_identity(Saved& saved) {
  saved.add_output(2, 2, "Identity", "MSE");
  saved.entries["coefficients.bin"] = nd4j_row({1, 0, 0, 1, 0, 0});
}

}  // namespace

TEST_CASE("a convolutional Deeplearning4j model gives its own outputs") {
  Saved saved;
  add_convolutional_layers(saved);
  const NetworkConfig network = saved.convert().network;
  CHECK(network.input == Shape{1, 3, 3});
  CHECK(network.dtype == DType::float64);
  REQUIRE(network.layers.size() == 6);
  CHECK(network.layers[4].config.get_if<Dropout>()->rate == 0.25);
  const Numbers x = wavy(9, 0.3);
  CHECK(std::abs(saved.outputs(x)[0] - first_probability(wavy(46, 0), x)) < 1e-12);
}

TEST_CASE("an input shape that the layers leave open is asked for") {
  Saved saved;
  add_convolutional_layers(saved);
  saved.layer(3)["convolutionMode"] = "Truncate";
  CHECK_THAT(saved.refusal(), Contains("give the input shape") && Contains("1,3,3 up to 1,4,4"));
  CHECK_THAT(saved.refusal({.input = Shape{1, 9, 9}}),
             Contains("[4, 1, 1]") && Contains("[4, 4, 4]"));
  CHECK(saved.folder.lamina("convert in.zip out.safetensors --input 1,4,4").status == 0);
  CHECK(saved.outputs(wavy(16, 0)).size() == 2);
}

TEST_CASE("Adam's state comes in blocks, which batch norm's statistics and another rate end") {
  Saved saved;
  saved.rule =
      updater("Adam", {{"learningRate", 0.5}, {"beta1", 0.8}, {"beta2", 0.9}, {"epsilon", 1e-7}});
  add_convolutional_layers(saved);
  saved.network.update({{"iterationCount", 12}, {"epochCount", 3}});
  saved.entries["updaterState.bin"] = nd4j_row(counting(76));
  Model model = saved.convert();
  const auto state = [&](std::string_view name) {
    return values_of(model.tensors.at(fmt::format("updater.{}", name)));
  };
  CHECK(std::get<Adam>(model.network.updater).beta1 == 0.8);
  CHECK(model.progress.iteration == 12);
  CHECK(model.progress.epoch == 3);
  CHECK(state("layer0.weight.mean") == counting(16, 4));
  CHECK(state("layer1.bias.mean") == counting(4, 24));
  CHECK(state("layer0.bias.mean_square") == counting(4, 28));
  CHECK(state("layer4.weight.mean") == counting(8, 56));
  CHECK(state("layer4.bias.mean_square") == counting(2, 74));

  saved.layer(1)["iupdater"]["learningRate"] = 0.125;
  model = saved.convert();
  CHECK(model.network.layers[1].wiring.learning_rate_factor == 0.25);
  CHECK(state("layer0.bias.mean_square") == counting(4, 20));
}

TEST_CASE("a step goes on from the saved velocity, schedule and penalties") {
  Saved saved;
  const Json rates = schedule(
      "Map", {{"scheduleType", "ITERATION"}, {"values", {{"10", 0.1}, {"0", 1}, {"2", 0.5}}}});
  saved.rule = updater(
      "Nesterovs", {{"learningRate", "NaN"}, {"learningRateSchedule", rates}, {"momentum", 0.5}});
  saved.add_output(1, 1, "Identity", "L2");
  saved.layer(0)["regularization"] = {penalty("L2Regularization", "l2", 0.25),
                                      penalty("WeightDecay", "coeff", 0.125)};
  saved.network["iterationCount"] = 2;
  saved.entries = {{"coefficients.bin", nd4j_row({2, 1})}, {"updaterState.bin", nd4j_row({4, 8})}};
  saved.convert();
  auto network = MultiLayerNetwork::load(saved.folder / "out.safetensors", {.threads = 1});
  network.fit(DataSet{Tensor({1, 1}, Numbers{1}), Tensor({1, 1}, Numbers{2})});
  // The error is 1, so g = 2 + 0.25 * 2, and v = 0.5 * 4 - 0.5 * g = 0.75.
  CHECK(network.parameter("layer0.weight").at(0) == 2 + 0.5 * 0.75 - 0.5 * 2.5 - 0.5 * 0.125 * 2);
  CHECK(network.parameter("layer0.bias").at(0) == 1 + 0.5 * 3 - 0.5 * 2);
}

TEST_CASE("step and exponential schedules keep their rates") {
  const auto rate_in_epoch_5 = [](std::string_view name, Json fields) {
    fields.update({{"scheduleType", "EPOCH"}, {"initialValue", 64}});
    Saved saved{.rule = updater("Sgd", {{"learningRateSchedule", schedule(name, fields)}})};
    add_identity(saved);
    return rate_at(std::get<Sgd>(saved.convert().network.updater).learning_rate, 1000, 5);
  };
  CHECK(rate_in_epoch_5("Step", {{"decayRate", 0.5}, {"step", 2.0}}) == 16);
  CHECK(rate_in_epoch_5("Exponential", {{"gamma", 0.5}}) == 2);
}

TEST_CASE("a normaliser becomes a frozen first layer") {
  Saved saved;
  add_identity(saved);
  const auto normalised = [&](const std::string& type, const std::string& rest, const Numbers& x) {
    saved.entries["normalizer.bin"] =
        java_text("NORMALIZER") + big_endian(1, 4) + java_text(type) + rest;
    CHECK(saved.convert().network.layers.front().wiring.frozen);
    return saved.outputs(x);
  };
  const std::string no_labels = big_endian(0, 1);
  const std::string range = java_double(-1) + java_double(1);
  CHECK_THAT(normalised("STANDARDIZE", no_labels + nd4j_row({1, 2}) + nd4j_row({2, 8}), {5, 0}),
             Catch::Approx(Numbers{2, -0.25}));
  CHECK_THAT(
      normalised("MIN_MAX", no_labels + range + nd4j_row({1, 2}) + nd4j_row({5, 10}), {5, 4}),
      Catch::Approx(Numbers{1, -0.5}));
  CHECK_THAT(normalised("IMAGE_MIN_MAX", range + java_double(255), {1, 0.25}),
             Catch::Approx(Numbers{1, -0.5}));
}

TEST_CASE("every Deeplearning4j layer that has no match is named, and nothing is written") {
  Saved saved;
  add_convolutional_layers(saved);
  saved.layer(0)["cnn2dDataFormat"] = "NHWC";
  saved.layer(2)["@class"] = "com.example.DenseLayer";
  saved.layer(3)["poolingType"] = "PNORM";
  saved.layer(4)["iupdater"] = updater("AdaGrad", {{"learningRate", 0.1}});
  saved.write();
  const Outcome outcome = saved.folder.lamina("convert in.zip out.safetensors");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains("NHWC") &&
                              Contains("layer 2 \"layer2\" (com.example.DenseLayer)") &&
                              Contains("PNORM") && Contains("AdaGrad") && !Contains("layer 1"));
  CHECK_FALSE(std::filesystem::exists(saved.folder / "out.safetensors"));
}

TEST_CASE("training settings that have no match can be left out") {
  Saved saved{.rule = updater("AdaGrad", {{"learningRate", 0.1}})};
  add_identity(saved);
  CHECK_THAT(saved.refusal(),
             Contains("confs[0].layer.iupdater") && Contains("a weights-only import"));
  saved.convert({.weights_only = true});
  CHECK(saved.outputs({3, 4}) == Numbers{3, 4});
}

TEST_CASE("damaged, oversized and old archives are refused") {
  Saved saved;
  add_identity(saved);
  std::string& coefficients = saved.entries["coefficients.bin"];
  coefficients.pop_back();
  CHECK_THAT(saved.refusal(), Contains("coefficients.bin") && Contains("cut short"));
  coefficients = nd4j_row({1, 2});
  CHECK_THAT(saved.refusal(), Contains("it has 2 values, but the layers need 6"));
  coefficients.assign(1 << 20, '\0');
  CHECK_THAT(saved.refusal(), Contains("expands to 1.0 MiB, past the limit"));
  saved.layer(0) = {{"dense", Json::object()}};
  CHECK_THAT(saved.refusal(), Contains("old format"));
  saved.network = {{"vertices", {{"a", 1}}}};
  CHECK_THAT(saved.refusal(), Contains("ComputationGraph"));

  const std::string whole = read_file(saved.folder / "in.zip");
  saved.folder.write("part.zip", whole.substr(0, whole.size() / 2));
  CHECK_THAT(saved.folder.lamina("convert part.zip out.safetensors").err, Contains("cut short"));
}

}  // namespace lamina::test::dl4j
