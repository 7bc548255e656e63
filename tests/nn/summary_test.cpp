#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include <lamina/summary.hpp>
#include "core/json.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {

TEST_CASE("a summary gives the layers and the costs of a config or a network") {
  using Catch::Contains;
  const Config config = Config::from_json(R"({
    "network": {"input": [1, 4, 4], "layers": [
      {"type": "conv2d", "name": "stem", "n_out": 2, "kernel": 3},
      {"type": "batch_norm", "activation": "relu"},
      {"type": "output", "n_out": 3}]},
    "training": {"batch_size": 8}, "runtime": {"helpers": "cpu", "threads": 1}})");
  const NetworkSummary summary = summary_of(config);
  REQUIRE(summary.layers.size() == 3);
  CHECK(summary.layers[0].output_shape == Shape{2, 2, 2});
  CHECK(summary.layers[0].helper == "cpu");
  CHECK(summary.layers[1].parameters == 4);
  CHECK(summary.parameters == 20 + 4 + 27);
  CHECK(summary.flops == summary.layers[0].flops + summary.layers[1].flops + 48);
  CHECK_THAT(summary.to_text(), Contains("parameters: 51 in float32") && Contains("a batch of 8"));
  CHECK(parse_json(summary.to_json())["layers"][1]["activation"] == "relu");

  const MultiLayerNetwork network(config.network, config.runtime);
  CHECK(summary_of(network, 8).memory.training == summary.memory.training);
  CHECK_THAT(network.summary(), Contains("stem") && Contains("a batch of 32"));
  CHECK_THROWS_AS(summary_of(network, 0), InputError);

  CHECK(layer_summaries(config.network).at(2).type == "output");
  CHECK(layer_summary(config.network, "stem").parameters == 20);
  CHECK_THAT(input_error_of([&] { (void)layer_summary(config.network, "stm"); }),
             Contains("mean \"stem\""));
}

}  // namespace lamina::test
