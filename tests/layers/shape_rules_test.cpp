// What layers make of their inputs' shapes, and what they say when they refuse them.

#include <fmt/core.h>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::test {
namespace {

/// The layers are JSON, and a loss follows them.
NetworkConfig ending_in_a_loss(std::string_view input, std::string_view layers) {
  return NetworkConfig::from_json(
      fmt::format(R"({{"input": {}, "layers": [{}, {{"type": "loss"}}]}})", input, layers));
}

TEST_CASE("a layer's keys decide the shape of its output, and come back from JSON") {
  const auto [layer, shape] = GENERATE(table<std::string, Shape>({
      {R"({"type": "conv_transpose2d", "n_out": 2, "kernel": [3, 2], "stride": [2, 3],
           "padding": [1, 0], "output_padding": [1, 2]})",
       Shape{2, 8, 16}},
      {R"({"type": "upsample2d", "scale": [2, 3]})", Shape{6, 8, 15}},
      {R"({"type": "pad2d", "padding": 2})", Shape{6, 8, 9}},
      {R"({"type": "pad2d", "padding": [1, 2]})", Shape{6, 6, 9}},
      {R"({"type": "pad2d", "padding": [0, 1, 2, 4], "mode": "reflect"})", Shape{6, 5, 11}},
      {R"({"type": "crop2d", "cropping": [1, 0, 0, 3]})", Shape{6, 3, 2}},
      {R"({"type": "slice", "start": 4})", Shape{2, 4, 5}},
      {R"({"type": "slice", "axis": 2, "start": 1, "size": 1})", Shape{6, 4, 1}},
      {R"({"type": "reshape", "shape": [6, 20]}, {"type": "class_token", "count": 5})",
       Shape{6, 25}},
  }));
  INFO(layer);
  const NetworkConfig config = ending_in_a_loss("[6, 4, 5]", layer);
  CHECK(Graph(config).output() == shape);
  CHECK(NetworkConfig::from_json(config.to_json()) == config);
}

TEST_CASE("a layer that does not fit its input is refused with its place and a remedy") {
  const auto [layers, words] = GENERATE(table<std::string, std::string>({
      {R"({"type": "multiply"})", "\"inputs\""},
      {R"({"type": "multiply", "inputs": ["input", "input", "input"]})", "two at a time"},
      {R"({"type": "global_pool"}, {"type": "multiply", "inputs": ["0", "input"]})",
       "name the factors of the channels second"},
      {R"({"type": "dense", "n_out": 5}, {"type": "multiply", "inputs": ["input", "0"]})",
       "one value for each channel"},
      {R"({"type": "reshape", "shape": [7, 20]})", "has 120 values, but the shape [7, 20] has 140"},
      {R"({"type": "reshape", "shape": [6, -1]})", "shape"},
      {R"({"type": "group_norm", "groups": 4})", "must divide the 6 channels"},
      {R"({"type": "channel_shuffle", "groups": 4})", "must divide the 6 channels"},
      {R"({"type": "conv_transpose2d", "n_out": 1, "kernel": 2, "stride": 2, "output_padding": 2})",
       "less than the stride of 2"},
      {R"({"type": "conv_transpose2d", "n_out": 1, "kernel": 1, "padding": 2})",
       "use less padding"},
      {R"({"type": "upsample2d", "scale": 1.5})", "whole"},
      {R"({"type": "upsample2d", "scale": 2, "align_corners": true})", "\"bilinear\""},
      {R"({"type": "upsample2d", "scale": 2, "mode": "bilinar"})", "bilinear"},
      {R"({"type": "upsample2d", "scale": 100000})", "past the limit"},
      {R"({"type": "global_pool"}, {"type": "upsample2d", "scale": 2})", "image"},
      {R"({"type": "pad2d", "padding": 4, "mode": "reflect"})", "or replicate"},
      {R"({"type": "pad2d", "padding": [1, 2, 3]})", "[top, bottom, left, right]"},
      {R"({"type": "crop2d", "cropping": 2})", "leaves nothing"},
      {R"({"type": "slice", "start": 4, "size": 3})", "reaches position 6 of axis 0"},
      {R"({"type": "slice", "start": 6})", "ends at 5"},
      {R"({"type": "global_pool"}, {"type": "slice", "axis": 1})", "has no axis 1"},
      {R"({"type": "class_token"})", "sequence"},
  }));
  INFO(layers);
  CHECK_THAT(
      input_error_of([&, &json = layers] { (void)Graph(ending_in_a_loss("[6, 4, 5]", json)); }),
      Catch::Contains("layers[") && Catch::Contains(words));
}

TEST_CASE("a layer takes lengths, or a state, only if it gives the right results with them") {
  const auto [layers, takes_lengths, is_causal] = GENERATE(table<std::string, bool, bool>({
      {R"({"type": "scale"}, {"type": "multiply", "inputs": ["input", "0"]})", true, true},
      {R"({"type": "channel_shuffle", "groups": 2}, {"type": "slice", "start": 1})", true, true},
      {R"({"type": "group_norm", "groups": 2})", true, false},
      {R"({"type": "gru", "n_out": 6, "keep": "last"}, {"type": "multiply", "inputs": ["input", "0"]})",
       true, false},
      {R"({"type": "slice", "axis": 1, "start": 1})", false, false},
      {R"({"type": "reshape", "shape": [6, 4]})", false, false},
      {R"({"type": "class_token"})", false, false},
  }));
  INFO(layers);
  const Graph graph(ending_in_a_loss("[6, 4]", layers));
  CHECK(validation::takes_lengths(graph) == takes_lengths);
  CHECK(validation::is_causal(graph) == is_causal);
}

TEST_CASE("a scale starts at its initial factor, and penalties leave it and a group norm alone") {
  NetworkConfig config = ending_in_a_loss(
      "[6, 4, 5]", R"({"type": "scale", "initial": 0.25}, {"type": "group_norm", "groups": 2})");
  const DataSet batch = random_data(config, 2);
  const double plain = MultiLayerNetwork(config).score(batch);
  config.defaults.l2 = 1;
  const MultiLayerNetwork network(config);
  CHECK(network.score(batch) == plain);
  CHECK(values_of(network.parameter("0.weight")) == std::vector(6, 0.25));
}

}  // namespace
}  // namespace lamina::test
