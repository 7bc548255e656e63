// Sequences a step at a time, and truncated backpropagation.

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/sequences.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

constexpr const char* recurrent_body = R"(
    {"type": "conv1d", "n_out": 9, "kernel": 3, "dilation": 2, "padding": "causal", "name": "a"},
    {"type": "conv1d", "n_out": 9, "kernel": 2, "padding": "causal", "name": "b"},
    {"type": "add", "inputs": ["a", "b"]}, {"type": "lstm", "n_out": 17}, {"type": "layer_norm"},)";
constexpr const char* each_step = R"({"type": "gru", "n_out": 4}, {"type": "loss"})";
constexpr const char* at_the_end =
    R"({"type": "gru", "n_out": 4, "keep": "last"}, {"type": "output", "n_out": 3})";

NetworkConfig recurrent_network(const std::string& end, const std::string& more_keys = "") {
  return sequence_network("[2, 21]", recurrent_body + end, more_keys);
}

NetworkConfig transformer() {
  return sequence_network("[21]", R"({"type": "embedding", "vocabulary": 7, "n_out": 10},
      {"type": "position_embedding", "name": "a"}, {"type": "attention", "heads": 2, "causal": true, "name": "b"},
      {"type": "add", "inputs": ["a", "b"]}, {"type": "batch_norm"}, {"type": "dropout"},
      {"type": "attention", "heads": 5, "causal": true}, {"type": "loss"})");
}

TEST_CASE("taking a few steps at a time gives what the whole sequence does") {
  // A convolution may read so few channels in either layout.
  const NetworkConfig narrow = sequence_network("[2, 21]", R"({"type": "gru", "n_out": 3},
      {"type": "conv1d", "n_out": 2, "kernel": 3, "padding": "causal"}, {"type": "loss"})");
  const NetworkConfig config = GENERATE_COPY(recurrent_network(each_step), transformer(), narrow);
  const MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const Tensor features = padded_data(config, {21, 21, 21}, 21).features;
  const Tensor whole = network.output(features);
  SequenceState state = network.make_state(3);
  Tensor result;
  for (const std::vector<Index>& counts :
       {std::vector<Index>(21, 1), std::vector<Index>{3, 1, 16, 1}}) {
    state.reset();
    for (const Index count : counts) {
      const Index first = state.steps();
      network.step(steps_from(features, first, count), state, result);
      CHECK_THAT(mismatch({{"y", result}}, {{"y", steps_from(whole, first, count)}}, 1e-12),
                 Catch::Equals(""));
    }
    CHECK(state.steps() == 21);
  }
}

TEST_CASE("a recurrent state has no end, and one step needs no axis of steps") {
  const MultiLayerNetwork network(recurrent_network(at_the_end));
  const Tensor features = padded_data(network.config(), {50}, 50).features;
  SequenceState state = network.make_state();
  CHECK_FALSE(state.room());
  Tensor result;
  for (Index t = 0; t < 50; ++t)
    network.step(steps_from(features, t, 1).reshape({1, 2}), state, result);
  CHECK_THAT(mismatch({{"y", result}}, {{"y", network.output(features)}}, 1e-12),
             Catch::Equals(""));
}

TEST_CASE("a step that cannot be taken says why, and leaves the state as it was") {
  const MultiLayerNetwork network(transformer());
  SequenceState state = network.make_state(1, 100);
  CHECK(state.room() == 21);
  Tensor result;
  const auto error = [&](const Tensor& ids) {
    return input_error_of([&] { network.step(ids, state, result); });
  };
  network.step(Tensor({1, 20}, DType::int64), state, result);
  CHECK_THAT(error(Tensor({1, 2}, DType::int64)), Contains("has room for 1 more, not 2"));
  CHECK_THAT(error(Tensor({2, 1}, DType::int64)), Contains("takes [1], or [1, steps]"));
  CHECK_THAT(error(Tensor({1}, std::vector<Index>{7})), Contains("the id 7"));
  CHECK(state.steps() == 20);
  state = network.clone().make_state();
  CHECK_THAT(error(Tensor({1}, DType::int64)), Contains("not one of this network's"));
}

TEST_CASE("a network that needs whole sequences has no state") {
  const std::string layer =
      GENERATE(R"({"type": "lstm", "n_out": 2, "bidirectional": true})",
               R"({"type": "attention", "heads": 1})", R"({"type": "global_pool"})",
               R"({"type": "conv1d", "n_out": 2, "kernel": 3, "padding": "same"})",
               R"({"type": "pool1d", "kernel": 2, "stride": 1, "padding": "causal"})",
               R"({"type": "dense", "n_out": 2})");
  const std::string layers = layer + R"(, {"type": "loss"})";
  const MultiLayerNetwork network(sequence_network("[2, 8]", layers));
  CHECK_THAT(input_error_of([&] { (void)network.make_state(); }),
             Contains("network.layers[0]") && Contains("needs the whole sequence"));
  CHECK_THAT(input_error_of(
                 [&] { (void)sequence_network("[2, 8]", layers, R"("truncated_backprop": 4)"); }),
             Contains("network.truncated_backprop: network.layers[0]"));
}

TEST_CASE("the parts of a truncated step carry the state on, and add up to the whole score") {
  const NetworkConfig config = recurrent_network(
      GENERATE(each_step, at_the_end),
      R"("truncated_backprop": 4, "updater": {"type": "sgd", "learning_rate": 0})");
  MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  DataSet data = padded_data(config, {21, 3, 8, 18}, 21);
  data.weights = Tensor({4}, std::vector{1.0, 2.0, 0.5, 3.0});
  const double whole = network.score(data);
  for (int repeat = 0; repeat < 2; ++repeat)
    CHECK(network.fit(data) == Approx(whole).epsilon(1e-12));
  CHECK(network.iteration() == 2);
}

TEST_CASE("truncation to the whole length is ordinary training") {
  const std::string end = GENERATE(each_step, at_the_end);
  MultiLayerNetwork truncated(recurrent_network(end, R"("truncated_backprop": 21)"));
  MultiLayerNetwork ordinary(recurrent_network(end));
  const DataSet data = padded_data(ordinary.config(), {21, 3, 8}, 21);
  truncated.fit(data);
  ordinary.fit(data);
  CHECK_THAT(mismatch(parameters_of(truncated), parameters_of(ordinary), 1e-12), Catch::Equals(""));
}

TEST_CASE("each part makes an update of its own, as a batch would") {
  // With no layer that looks back, the parts are independent batches.
  const std::string layers = R"({"type": "conv1d", "n_out": 3, "kernel": 1}, {"type": "loss"})";
  const std::string adam = R"("updater": {"type": "adam", "learning_rate": 0.1})";
  MultiLayerNetwork truncated(
      sequence_network("[2, 12]", layers, adam + R"(, "truncated_backprop": 4)"));
  MultiLayerNetwork ordinary(sequence_network("[2, 12]", layers, adam));
  const DataSet data = padded_data(ordinary.config(), {12, 12}, 12);
  for (int repeat = 0; repeat < 2; ++repeat) {
    truncated = MultiLayerNetwork::from_bytes(truncated.to_bytes());
    truncated.fit(data);
    for (Index first = 0; first < 12; first += 4) {
      ordinary.fit(steps_from(data.features, first, 4), steps_from(data.labels, first, 4));
    }
  }
  CHECK_THAT(mismatch(parameters_of(truncated), parameters_of(ordinary), 1e-12), Catch::Equals(""));
}

TEST_CASE("the last part may be shorter, and positions go on from part to part") {
  const NetworkConfig config = sequence_network(
      "[64, 5]", R"({"type": "position_embedding"}, {"type": "loss"})",
      R"("truncated_backprop": 4, "updater": {"type": "sgd", "learning_rate": 0})");
  MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const DataSet data = random_data(config, 2);
  CHECK(network.fit(data) == Approx(network.score(data)).epsilon(1e-12));
}

TEST_CASE("a part with no label makes no update") {
  const auto trained = [](const std::string& keys) {
    MultiLayerNetwork network(sequence_network(
        "[2, 12]", R"({"type": "conv1d", "n_out": 3, "kernel": 1}, {"type": "loss"})", keys));
    DataSet data = padded_data(network.config(), {12}, 12);
    data.labels = Tensor({1, 12}, std::vector<Index>{-1, -1, -1, -1, 0, 2, 1, -1, -1, -1, -1, -1});
    network.fit(data);
    return parameters_of(network);
  };
  CHECK_THAT(mismatch(trained(R"("truncated_backprop": 4)"), trained(""), 1e-12),
             Catch::Equals(""));
}

TEST_CASE("truncation refuses the layers that it would train wrongly") {
  const auto error = [](const std::string& end) {
    return input_error_of([&] { (void)recurrent_network(end, R"("truncated_backprop": 4)"); });
  };
  CHECK_THAT(error(R"({"type": "batch_norm"},)" + std::string(at_the_end)),
             Contains("use layer_norm"));
  CHECK_THAT(error(R"({"type": "attention", "heads": 1, "causal": true}, {"type": "loss"})"),
             Contains("reads every earlier step"));
}

TEST_CASE("no gradient flows from a part into the one before") {
  // Id 1 occurs only in the first part, and only the second has labels.
  const auto moves_first_id = [](const std::string& keys) {
    MultiLayerNetwork network(
        sequence_network("[4]", R"({"type": "embedding", "vocabulary": 2, "n_out": 3},
        {"type": "conv1d", "n_out": 3, "kernel": 3, "padding": "causal"}, {"type": "lstm", "n_out": 2}, {"type": "loss"})",
                         keys));
    const Tensor before = network.parameter("0.weight");
    network.fit(Tensor({1, 4}, std::vector<Index>{1, 1, 0, 0}),
                Tensor({1, 4}, std::vector<Index>{-1, -1, 1, 1}));
    const Tensor after = network.parameter("0.weight");
    CHECK(after.at(0) != before.at(0));
    return after.at(3) != before.at(3);
  };
  CHECK(moves_first_id(""));
  CHECK_FALSE(moves_first_id(R"("truncated_backprop": 2)"));
}

TEST_CASE("truncated training agrees between the helpers, in the same bits on any threads") {
  const std::string end =
      GENERATE(R"({"type": "batch_norm"},)" + std::string(each_step), at_the_end);
  const NetworkConfig config =
      recurrent_network(R"({"type": "dropout", "rate": 0.2},)" + end, R"("truncated_backprop": 5)");
  const DataSet data = padded_data(config, {21, 3, 8, 16, 10}, 21);
  const auto trained = [&](const RuntimeConfig& runtime) {
    MultiLayerNetwork network(config, runtime);
    for (int repeat = 0; repeat < 2; ++repeat) network.fit(data);
    return parameters_of(network);
  };
  const NamedTensors on_one = trained({.helpers = Helpers::cpu, .threads = 1});
  CHECK_THAT(mismatch(on_one, trained({.helpers = Helpers::reference}), 1e-10), Catch::Equals(""));
  CHECK(trained({.helpers = Helpers::cpu, .threads = 3}) == on_one);
}

}  // namespace
}  // namespace lamina::test
