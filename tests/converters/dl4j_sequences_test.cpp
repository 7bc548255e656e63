#include <fmt/core.h>
#include <catch2/catch.hpp>

#include <algorithm>
#include <cmath>
#include <span>

#include "tests/support/dl4j.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test::dl4j {
namespace {

using Catch::Contains;

Numbers outputs_for(const Saved& saved, const Tensor& features) {
  return values_of(
      MultiLayerNetwork::load(saved.folder / "out.safetensors", {.threads = 1}).output(features));
}

Tensor one_series(const Numbers& steps) { return {{1, 1, std::ssize(steps)}, steps}; }

/// One input and one unit, by Deeplearning4j's maths, straight from its row of 12 parameters.
Numbers lstm_states(std::span<const double> p, Numbers x, bool is_reversed = false) {
  if (is_reversed) std::ranges::reverse(x);
  double state = 0;
  double memory = 0;
  for (double& step : x) {
    const auto sum = [&](int block) {
      return p[block] * step + p[4 + block] * state + p[8 + block];
    };
    const auto gate = [&](int block) { return 1 / (1 + std::exp(-sum(block))); };
    memory = gate(1) * memory + gate(3) * std::tanh(sum(0));
    step = state = gate(2) * std::tanh(memory);
  }
  if (is_reversed) std::ranges::reverse(x);
  return x;
}

/// The layers so far have these parameters, and an output layer then passes their channels on.
void end_unchanged(Saved& saved, Numbers parameters, Index channels, bool at_each_step) {
  saved.add_output(channels, channels, "Identity", "MSE",
                   at_each_step ? "RnnOutputLayer" : "OutputLayer");
  for (Index i = 0; i < channels * (channels + 1); ++i) {
    parameters.push_back(i % (channels + 1) == 0 && i < channels * channels ? 1 : 0);
  }
  saved.entries["coefficients.bin"] = nd4j_row(parameters);
}

auto same_as(const Numbers& values) { return Catch::Approx(values).margin(1e-12).epsilon(1e-12); }

}  // namespace

TEST_CASE("an LSTM gives Deeplearning4j's states, in each of its wrappers") {
  const Numbers p = wavy(24, 0);
  const Numbers x = wavy(4, 0.3);
  const Numbers ahead = lstm_states(p, x);
  const Numbers back = lstm_states(std::span(p).subspan(12), x, true);
  const auto outputs = [&](const std::vector<std::string>& wrappers, Index channels,
                           bool at_each_step = false) {
    Saved saved;
    saved.add("LSTM", "TanH", {{"nin", 1}, {"nout", 1}});
    for (const std::string& wrapper : wrappers) saved.wrap(0, wrapper);
    const bool has_both = std::ranges::count(wrappers, "LastTimeStep") < std::ssize(wrappers);
    end_unchanged(saved, wavy(has_both ? 24 : 12, 0), channels, at_each_step);
    saved.convert({.input = Shape{4}});
    return outputs_for(saved, one_series(x));
  };
  CHECK_THAT(outputs({}, 1, true), same_as(ahead));
  CHECK_THAT(outputs({"LastTimeStep"}, 1), same_as({ahead[3]}));
  CHECK(outputs({"CONCAT"}, 2, true)[5] == Approx(back[1]));
  CHECK(outputs({"ADD"}, 1, true)[2] == Approx(ahead[2] + back[2]));
  CHECK_THAT(outputs({"LastTimeStep", "CONCAT"}, 2), same_as({ahead[3], back[0]}));
  CHECK_THAT(outputs({"LastTimeStep", "AVERAGE"}, 1), same_as({(ahead[3] + back[0]) / 2}));
  CHECK_THAT(outputs({"CONCAT", "LastTimeStep"}, 2), same_as({ahead[3], back[3]}));
}

TEST_CASE("a recurrent model keeps its updater's state, its truncation and the scale of its loss") {
  Saved saved{.rule = updater("Nesterovs", {{"learningRate", 0.5}, {"momentum", 0.5}})};
  add_recurrent_layers(saved);
  saved.entries["updaterState.bin"] = nd4j_row(counting(42));
  const Model model = saved.convert();
  const auto state = [&](std::string_view name) {
    return values_of(model.tensors.at(fmt::format("updater.{}.velocity", name)));
  };
  CHECK(state("layer0.weight") == Numbers{0, 3, 1, 4, 2, 5});
  CHECK(state("layer1.weight_ih") == Numbers{14, 15, 10, 11, 8, 9, 12, 13});
  CHECK(state("layer1.bias_ih") == Numbers{23, 21, 20, 22});
  CHECK(state("layer1.bias_hh") == state("layer1.bias_ih"));
  CHECK(model.network.truncated_backprop == 2);
  CHECK(model.network.input == Shape{2});

  auto network = MultiLayerNetwork::load(saved.folder / "out.safetensors", {.threads = 1});
  const Tensor ids({1, 2}, std::vector<Index>{2, 0});
  const Tensor p = network.output(ids);
  CHECK(network.score(DataSet{ids, ids}) == Approx(-std::log(p.at(4)) - std::log(p.at(1))));
  const Tensor longer({1, 5}, std::vector<Index>{2, 0, 1, 1, 0});
  network.fit(DataSet{longer, longer});
  CHECK(network.output(ids) != p);

  saved.network["tbpttBackLength"] = 1;
  CHECK_THAT(saved.refusal(), Contains("tbpttBackLength") && Contains("weights-only"));
  CHECK(saved.convert({.weights_only = true}).network.truncated_backprop == 0);
  saved.network["backpropType"] = "Standard";
  CHECK_THAT(saved.refusal(), Contains("number of steps"));
  CHECK(saved.convert({.input = Shape{1, 7}}).network.input == Shape{7});
}

TEST_CASE("an embedding's rows come by columns, with its bias and its activation") {
  Saved saved;
  saved.add("EmbeddingLayer", "ReLU", {{"nin", 3}, {"nout", 2}, {"hasBias", true}});
  end_unchanged(saved, {1, 2, 3, 4, 5, 6, 10, -5}, 2, false);
  CHECK(saved.convert().network.input == Shape{1});
  CHECK_THAT(outputs_for(saved, Tensor({2, 1}, std::vector<Index>{2, 0})), same_as({13, 1, 11, 0}));
}

TEST_CASE("1-D windows, a dense layer at each step and a pool over time are imported") {
  Saved saved;
  saved.add("Convolution1DLayer", "Identity",
            {{"nin", 1}, {"nout", 2}, {"kernelSize", {2, 1}}, {"convolutionMode", "Causal"}});
  saved.add("Subsampling1DLayer", "Identity",
            {{"poolingType", "MAX"},
             {"kernelSize", {2, 1}},
             {"stride", {2, 1}},
             {"convolutionMode", "Same"}});
  saved.add("DenseLayer", "Identity", {{"nin", 2}, {"nout", 1}, {"hasBias", false}});
  saved.network["inputPreProcessors"]["2"] =
      java("deeplearning4j.nn.conf.preprocessor.RnnToFeedForwardPreProcessor");
  saved.network["inputPreProcessors"]["3"] =
      java("deeplearning4j.nn.conf.preprocessor.FeedForwardToRnnPreProcessor");
  saved.add("GlobalPoolingLayer", "Identity", {{"poolingType", "AVG"}, {"poolingDimensions", {2}}});
  end_unchanged(saved, {0.5, 0, 10, 1, 0, 0, 1, 0}, 1, false);
  CHECK_THAT(saved.refusal(), Contains("give the input shape C,T"));
  const auto output = [&] {
    saved.convert({.input = Shape{1, 4}});
    return outputs_for(saved, one_series({1, 2, 3}));
  };
  CHECK_THAT(output(), same_as({(12.5 + 23.5) / 2}));
  // Later releases take the same numbers as [kernel, in, out].
  saved.layer(0)["rnnDataFormat"] = "NCW";
  CHECK_THAT(output(), same_as({(10.5 + 20.5) / 2}));
  CHECK_THAT(saved.folder.lamina("convert in.zip out.safetensors --input 4").err,
             Contains("1.0.0-beta7"));
}

TEST_CASE("Deeplearning4j's recurrent layers that have no match are named, with the reason") {
  Saved saved;
  const Json sizes{{"nin", 1}, {"nout", 1}};
  saved.add("GravesLSTM", "TanH", sizes);
  saved.add("LSTM", "ReLU", sizes);
  for (int i = 0; i < 3; ++i) saved.add("LSTM", "TanH", sizes);
  saved.layer(2)["gateActivationFn"] = java("nd4j.linalg.activations.impl.ActivationHardSigmoid");
  saved.layer(3)["rnnDataFormat"] = "NWC";
  saved.wrap(4, "MUL");
  saved.add("recurrent.SimpleRnn", "TanH", sizes);
  const std::string message = saved.refusal();
  for (const char* reason : {"peepholes", "ReLU", "HardSigmoid", "NWC", "MUL", "SimpleRnn"}) {
    CHECK_THAT(message, Contains(reason));
  }

  Saved both;
  both.add("LSTM", "TanH", sizes);
  both.wrap(0, "CONCAT");
  end_unchanged(both, wavy(24, 0), 2, true);
  both.network.update({{"backpropType", "TruncatedBPTT"}, {"tbpttFwdLength", 5}});
  CHECK_THAT(both.refusal(), Contains("needs the whole sequence") && Contains("weights-only"));
}

}  // namespace lamina::test::dl4j
