// Batches of sequences that differ in length.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <catch2/catch.hpp>

#include "nn/runtime/sequences.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/sequences.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

/// Between them they have every layer that takes lengths, but batch norm.
std::vector<NetworkConfig> networks_with_lengths() {
  return {sequence_network("[3, 40]", R"(
            {"type": "conv1d", "n_out": 17, "kernel": 4, "stride": 2, "padding": "same", "activation": "softplus"},
            {"type": "pool1d", "kernel": 3, "stride": 1, "padding": 1},
            {"type": "gru", "n_out": 7, "bidirectional": true},
            {"type": "pool1d", "mode": "avg", "kernel": 2, "padding": "causal"},
            {"type": "lstm", "n_out": 18, "bidirectional": true, "keep": "last"},
            {"type": "output", "n_out": 3})"),
          sequence_network("[40]", R"(
            {"type": "embedding", "vocabulary": 11, "n_out": 12},
            {"type": "position_embedding", "name": "placed"},
            {"type": "layer_norm", "activation": "sigmoid"},
            {"type": "attention", "heads": 3, "name": "attended"},
            {"type": "add", "inputs": ["placed", "attended"]},
            {"type": "attention", "heads": 1, "causal": true, "name": "causal"},
            {"type": "concat", "inputs": ["placed", "causal"]},
            {"type": "conv1d", "n_out": 4, "kernel": 2},
            {"type": "loss"})"),
          sequence_network("[20, 40]", R"(
            {"type": "conv1d", "n_out": 40, "kernel": 3, "padding": "same", "activation": "softmax"},
            {"type": "conv1d", "n_out": 40, "kernel": 5, "padding": "same", "name": "wide"},
            {"type": "global_pool", "mode": "max", "name": "largest"},
            {"type": "global_pool", "inputs": ["wide"], "name": "mean"},
            {"type": "add", "inputs": ["largest", "mean"]},
            {"type": "output", "n_out": 3})")};
}

NetworkConfig small_tagger(const std::string& more_keys = "") {
  return sequence_network("[30]", R"({"type": "embedding", "vocabulary": 9, "n_out": 5},
      {"type": "conv1d", "n_out": 6, "kernel": 3}, {"type": "batch_norm"}, {"type": "dropout", "rate": 0.2},
      {"type": "gru", "n_out": 4, "bidirectional": true}, {"type": "conv1d", "n_out": 3, "kernel": 1},
      {"type": "loss"})",
                          more_keys);
}

DataSet alone(const DataSet& data, Index example, const Graph& graph) {
  const auto length = static_cast<Index>(data.lengths.at(example));
  const TensorView labels = data.labels.rows(example, 1);
  const auto& map = graph.layers().back().output_steps;
  return {steps_from(data.features.rows(example, 1), 0, length),
          map ? steps_from(labels, 0, (*map)(length)) : Tensor(labels)};
}

TEST_CASE("each example gives what it gives alone, in a network of its own length") {
  const NetworkConfig config = GENERATE(from_range(networks_with_lengths()));
  const std::vector<Index> lengths =
      GENERATE(std::vector<Index>{40, 2, 33, 17, 40}, std::vector<Index>{5, 9, 2, 11, 3});
  const DataSet data = padded_data(config, lengths, 40);
  const MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const Graph graph(config);
  const Tensor output = network.output(PaddedSequences(data.features, data.lengths));
  const Tensor losses = network.losses(data);
  for (Index n = 0; n < 5; ++n) {
    NetworkConfig shorter = config;
    shorter.input = graph.at_steps(lengths[n]).input();
    MultiLayerNetwork own(shorter, {.helpers = Helpers::reference});
    for (const std::string& name : own.parameter_names()) {
      own.set_parameter(name, network.parameter(name).rows(0, own.parameter(name).shape()[0]));
    }
    const DataSet example = alone(data, n, graph);
    const Tensor expected = own.output(example.features);
    const Index count = expected.shape()[expected.shape().rank() - 1];
    CHECK(mismatch({{"y", steps_from(output.rows(n, 1), 0, count)}}, {{"y", expected}}, 1e-12)
              .empty());
    CHECK(mismatch({{"y", network.output(example.features)}}, {{"y", expected}}, 1e-12).empty());
    CHECK(losses.at(n) == Approx(own.score(example)).epsilon(1e-12));
    const Index padding = output.shape()[output.shape().rank() - 1] - count;
    const Tensor rest = steps_from(output.rows(n, 1), count, padding);
    CHECK(std::ranges::count(values_of(rest), 0.0) == rest.size());
  }
}

TEST_CASE(
    "with lengths, the CPU helpers agree with the reference, in the same bits on any threads") {
  std::vector<NetworkConfig> configs = networks_with_lengths();
  configs.push_back(small_tagger());
  const NetworkConfig config = GENERATE_COPY(from_range(configs));
  const DataSet data = padded_data(config, {30, 3, 17, 8, 29, 3, 12}, 30);
  const NamedTensors expected = trace(*make_engine(config, reference_backend()), data);
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    const NamedTensors on_one = trace(*make_engine(config, *backend, {.threads = 1}), data);
    CHECK_THAT(mismatch(on_one, expected, 1e-11), Catch::Equals(""));
    const Workspaces none{WorkspaceMode::none, WorkspaceMode::none};
    CHECK(trace(*make_engine(config, *backend, {.workspace = none, .threads = 5}), data) == on_one);
  }
}

TEST_CASE("how far a batch is padded changes neither its gradients nor its dropout") {
  const MultiLayerNetwork network(small_tagger());
  const DataSet wide = padded_data(network.config(), {7, 3, 30}, 30);
  const auto first_two = [&](Index steps) {
    return DataSet{.features = steps_from(wide.features.rows(0, 2), 0, steps),
                   .labels = steps_from(wide.labels.rows(0, 2), 0, steps - 2),
                   .lengths = Tensor(wide.lengths.rows(0, 2))};
  };
  CHECK(network.gradients(first_two(7)).parameters == network.gradients(first_two(30)).parameters);

  const auto dropped = [&](const DataSet& data) {
    Tensor output = network.activations({data.features, data.lengths}, Mode::training).at("3");
    std::vector<bool> zeros;
    for (const double value : values_of(steps_from(output.rows(0, 1), 0, 5)))
      zeros.push_back(value == 0);
    return zeros;
  };
  CHECK(std::ranges::count(dropped(wide), true) > 0);
  CHECK(dropped(wide) == dropped(first_two(7)));
}

TEST_CASE("batch norm's statistics cover the real steps of the whole batch") {
  const NetworkConfig config = sequence_network(
      "[2, 12]",
      R"({"type": "batch_norm", "decay": 0}, {"type": "global_pool"}, {"type": "output", "n_out": 2})");
  MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const DataSet data = padded_data(config, {4, 1, 12}, 12);
  std::vector<double> real;
  for (Index i = 0; i < data.features.size(); ++i) {
    if (i / 12 % 2 == 1 && !std::isnan(data.features.at(i))) real.push_back(data.features.at(i));
  }
  const double mean = std::accumulate(real.begin(), real.end(), 0.0) / 17;
  double squares = 0;
  for (const double value : real) squares += (value - mean) * (value - mean);
  network.fit(data);
  CHECK(network.parameter("0.running_mean").at(1) == Approx(mean).epsilon(1e-12));
  CHECK(network.parameter("0.running_var").at(1) == Approx(squares / 16).epsilon(1e-12));

  // A single real step has no variance.
  network.fit(padded_data(config, {1}, 12));
  CHECK(network.parameter("0.running_var").at(1) == Approx(squares / 16).epsilon(1e-12));
}

TEST_CASE("a few plans serve all lengths, and pad little") {
  const Graph graph(
      sequence_network("[1, 500]", R"({"type": "gru", "n_out": 2}, {"type": "loss"})"));
  std::set<Index> sizes;
  for (Index length = 1; length <= 1000; ++length) {
    const Tensor features({1, 1, length});
    const Index planned = planned_steps(graph, features.view());
    const Index steps = planned == 0 ? 500 : planned;
    REQUIRE(steps >= length);
    REQUIRE(steps <= std::max(length + 7, length * 5 / 4));
    sizes.insert(steps);
  }
  CHECK(sizes.size() <= 25);
}

TEST_CASE("an evaluation counts only real steps") {
  const MultiLayerNetwork network(small_tagger());
  const DataSet data = padded_data(network.config(), {30, 3, 11}, 30);
  Evaluation expected(network.task());
  double score = 0;
  for (Index n = 0; n < 3; ++n) {
    const DataSet example = alone(data, n, Graph(network.config()));
    expected.add(network.output(example.features), example.labels);
    score += network.score(example) / 3;
  }
  const Evaluation evaluation = network.evaluate(data);
  CHECK(evaluation.examples() == 3);
  CHECK(evaluation.confusion() == expected.confusion());
  CHECK(evaluation.score() == Approx(score).epsilon(1e-12));
}

TEST_CASE("training with lengths goes on from a model file in the same bits") {
  const NetworkConfig config = small_tagger(R"("updater": {"type": "adam"})");
  InMemoryIterator batches(padded_data(config, {30, 3, 17, 8, 29, 3, 12, 5}, 30),
                           {.batch_size = 3});
  MultiLayerNetwork whole(config, {.threads = 1});
  whole.fit(batches, 3);
  MultiLayerNetwork first(config, {.threads = 3});
  first.fit(batches, 1);
  auto second = MultiLayerNetwork::from_bytes(first.to_bytes());
  second.fit(batches, 2);
  CHECK(second.to_bytes() == whole.to_bytes());
}

TEST_CASE("NaN in the padding is not blamed for a divergence") {
  MultiLayerNetwork network(
      sequence_network("[2, 8]", R"({"type": "layer_norm"}, {"type": "loss"})"));
  network.set_parameter("0.bias", Tensor({2}, std::vector<double>{NAN, 0}));
  CHECK_THROWS_WITH(network.fit(padded_data(network.config(), {3, 8}, 8)),
                    Contains("lower the learning rate"));
}

TEST_CASE("ids for as many steps as there are classes are not taken for one step's targets") {
  const MultiLayerNetwork network(
      sequence_network("[2, 1]", R"({"type": "gru", "n_out": 3}, {"type": "loss"})"));
  DataSet data{Tensor({1, 2, 3}), Tensor({1, 3}, std::vector<Index>{0, 2, 2})};
  Index counted = 0;
  for (const auto& [cell, count] : network.evaluate(data).confusion()) counted += count;
  CHECK(counted == 3);
  data.labels.values<Index>()[1] = 8;
  CHECK_THAT(input_error_of([&] { (void)network.score(data); }), Contains("at position 1 is 8"));
}

TEST_CASE("a faulty sequence is named") {
  const MultiLayerNetwork network(small_tagger());
  DataSet data = padded_data(network.config(), {30, 9, 11}, 30);
  const auto error = [&] { return input_error_of([&] { (void)network.score(data); }); };
  SECTION("by its length") {
    const Index length = GENERATE(0, 31, -1);
    data.lengths.values<Index>()[1] = length;
    CHECK_THAT(error(), Contains("the length of example 1 is " + std::to_string(length)));
  }
  SECTION("if it is too short for a window") {
    data.lengths.values<Index>()[2] = 2;
    CHECK_THAT(error(), Contains("example 2 has 2 steps") &&
                            Contains("layers[1] (conv1d) needs at least 3"));
  }
  SECTION("by an id") {
    data.features.values<Index>()[30 + 8] = 9;
    CHECK_THAT(error(), Contains("example 1 has the id 9 at step 8"));
  }
  SECTION("by a label") {
    data.labels.values<Index>()[28 + 6] = 3;
    CHECK_THAT(error(), Contains("the label of example 1 at position 6 is 3"));
  }
  SECTION("if its labels have other steps") {
    data.labels = steps_from(data.labels, 0, 20);
    CHECK_THAT(error(), Contains("class ids of [3, 28]"));
  }
}

TEST_CASE("a network says why it cannot take some lengths") {
  const auto error = [](const std::string& layers, const std::vector<Index>& lengths, Index steps) {
    const MultiLayerNetwork network(sequence_network("[2, 8]", layers));
    const Index count = std::ssize(lengths);
    return input_error_of([&] {
      (void)network.output(PaddedSequences(Tensor({count, 2, steps}), Tensor({count}, lengths)));
    });
  };
  CHECK_THAT(error(R"({"type": "output", "n_out": 2})", {8}, 8),
             Contains("(output) needs every step"));
  CHECK_THAT(error(R"({"type": "position_embedding"}, {"type": "loss"})", {8, 9}, 9),
             Contains("example 1 has 9 steps") && Contains("positions for only 8"));
  CHECK_THAT(error(R"({"type": "pool1d", "kernel": 2, "name": "a"},
                      {"type": "pool1d", "kernel": 1, "stride": 2, "inputs": ["input"], "name": "b"},
                      {"type": "add", "inputs": ["a", "b"]}, {"type": "loss"})",
                   {6, 5}, 8),
             Contains("example 1 has 5 steps") && Contains("then have 2 and 3"));
  const std::string made = R"({"type": "gru", "n_out": 16, "keep": "last"},
                              {"type": "reshape", "shape": [2, 8], "name": "made"},)";
  CHECK_THAT(
      error(made + R"({"type": "add", "inputs": ["made", "input"]}, {"type": "loss"})", {3, 8}, 8),
      Contains("(add) needs every step"));
  const MultiLayerNetwork decoder(
      sequence_network("[2, 8]", made + R"({"type": "gru", "n_out": 2}, {"type": "loss"})"));
  CHECK_THAT(input_error_of([&] { (void)decoder.make_state(1); }), Contains("not the input's"));
}

TEST_CASE("ids of any type are neither scaled nor rounded") {
  const MultiLayerNetwork network(sequence_network(
      "[2]",
      R"({"type": "embedding", "vocabulary": 256, "n_out": 3}, {"type": "loss", "loss": "mse"})"));
  const Tensor output = network.output(Tensor({1, 2}, std::vector<Index>{255, 7}));
  CHECK(output.at(2) == network.parameter("0.weight").at(255 * 3 + 1));
  CHECK(network.output(Tensor({1, 2}, std::vector<std::uint8_t>{255, 7})) == output);
  CHECK(network.output(Tensor({1, 2}, std::vector<float>{255, 7})) == output);
  CHECK_THAT(
      input_error_of([&] { (void)network.output(Tensor({1, 2}, std::vector<float>{0, 0.5})); }),
      Contains("the id 0.5 at step 1"));
}

TEST_CASE("a row that a batch does not use keeps moving, unless the embedding is lazy") {
  const bool is_lazy = GENERATE(false, true);
  const Index width = 3000;  // so that rows straddle the pieces of an update
  const NetworkConfig config =
      NetworkConfig::builder()
          .input({1})
          .updater(Adam{})
          .weight_decay(0.1)
          .layer(Embedding{.vocabulary = 9, .n_out = width, .lazy = is_lazy})
          .layer(LossLayer{})
          .build();
  MultiLayerNetwork network(config, {.helpers = GENERATE(Helpers::reference, Helpers::cpu)});
  const auto rows_moved_by = [&](const std::vector<Index>& ids) {
    const Tensor before = network.parameter("0.weight");
    network.fit(Tensor({2, 1}, ids), Tensor({2, 1}, DType::int64));
    const Tensor after = network.parameter("0.weight");
    std::vector<Index> moved(9);
    for (Index i = 0; i < after.size(); ++i)
      moved[i / width] += after.at(i) != before.at(i) ? 1 : 0;
    return moved;
  };
  (void)rows_moved_by({0, 1});
  const Index unused = is_lazy ? 0 : width;
  CHECK(rows_moved_by({2, 8}) ==
        std::vector{unused, unused, width, unused, unused, unused, unused, unused, width});
}

TEST_CASE("attention's memory grows with the steps, and not with their square") {
  const Helpers helpers = GENERATE(Helpers::reference, Helpers::cpu);
  const auto workspace = [&](const std::string& input) {
    const Blueprint blueprint(
        sequence_network(input, R"({"type": "attention", "heads": 2}, {"type": "loss"})"),
        {.helpers = helpers, .threads = 2});
    return static_cast<double>(make_plan(blueprint, PlanKey::training(2)).arenas.front().bytes);
  };
  CHECK(workspace("[16, 10000]") < 10.5 * workspace("[16, 1000]"));
}

}  // namespace
}  // namespace lamina::test
