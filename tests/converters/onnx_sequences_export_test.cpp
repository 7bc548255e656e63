#include <fmt/format.h>
#include <catch2/catch.hpp>

#include <lamina/custom_layer.hpp>
#include "core/random.hpp"
#include "tests/converters/foreign.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"
#include "tests/support/sequences.hpp"

namespace lamina::test::sequences {
namespace {

using Catch::Contains;
using converters::ElementType;
using converters::free_size;
using converters::OnnxModel;

/// Imports an export with and without its metadata, and compares them at these numbers of steps.
void check_round_trip(NetworkConfig config, const Sizes& lengths, bool has_free_steps = true) {
  config.dtype = DType::float32;
  CAPTURE(config.to_json());
  const TempFolder folder;
  MultiLayerNetwork network(config, {.threads = 1});
  Random random(1);
  for (const std::string& name : network.parameter_names()) {
    network.set_parameter(name, random.uniform_tensor(network.parameter(name).shape(), config.dtype,
                                                      name.ends_with("var") ? 0.1 : -0.6, 0.6));
  }
  network.save(folder / "a.safetensors");
  export_onnx(folder / "a.safetensors", folder / "a.onnx");
  CHECK(import_onnx(folder / "a.onnx", folder / "own.safetensors").network == config);
  OnnxModel bare = converters::read_onnx(folder / "a.onnx");
  CHECK((bare.inputs.front().sizes.back() == free_size) == has_free_steps);
  bare.metadata.clear();
  converters::write_onnx(folder / "bare.onnx", std::move(bare));
  import_onnx(folder / "bare.onnx", folder / "bare.safetensors", {.input = config.input});
  for (const Index steps : lengths) {
    const Tensor x = padded_data(config, {steps, steps}, steps).features;
    for (const char* name : {"own.safetensors", "bare.safetensors"}) {
      const Tensor y = MultiLayerNetwork::load(folder / name, {.threads = 1}).output(x);
      CHECK(mismatch({{"y", y}}, {{"y", network.output(x)}}, 1e-5) == "");
    }
  }
}

struct OwnNorm {
  static constexpr std::string_view type = "layer_norm";

  Shape setup(LayerSetup& layer) const { return layer.input(); }
  template <class T>
  void forward(const ForwardPass<T>& /*pass*/) const {}
  template <class T>
  void backward(const BackwardPass<T>& /*pass*/) const {}
};

}  // namespace

TEST_CASE("every layer for sequences comes back from ONNX, at any length") {
  const auto check = [](const std::string& input, const std::string& layers) {
    check_round_trip(sequence_network(input, layers), {11, 8});
  };
  check("[3, 11]", R"(
    {"type": "conv1d", "n_out": 6, "kernel": 4, "padding": "same", "stride": 2, "activation": "elu"},
    {"type": "batch_norm", "name": "a"},
    {"type": "conv1d", "n_out": 4, "kernel": 3, "padding": "causal", "dilation": 2, "groups": 2, "name": "b"},
    {"type": "concat", "inputs": ["a", "b"]},
    {"type": "pool1d", "mode": "avg", "kernel": 2, "padding": "same", "count_padding": true},
    {"type": "dropout", "rate": 0.2}, {"type": "pool1d", "kernel": 3, "stride": 1, "padding": 1},
    {"type": "global_pool", "mode": "max"}, {"type": "layer_norm"}, {"type": "output", "n_out": 3})");
  for (const char* cell : {"lstm", "gru"}) {
    for (const bool both : {false, true}) {
      check("[11]", fmt::format(R"({{"type": "embedding", "vocabulary": 7, "n_out": 3}},
        {{"type": "{0}", "n_out": 2, "bidirectional": {1}}},
        {{"type": "{0}", "n_out": 5, "bidirectional": {1}, "keep": "last"}},
        {{"type": "output", "n_out": 3}})",
                                cell, both));
    }
  }
  for (const bool causal : {false, true}) {
    check("[6, 11]", fmt::format(R"({{"type": "position_embedding", "name": "a"}},
      {{"type": "layer_norm", "activation": "gelu"}},
      {{"type": "attention", "heads": 3, "causal": {}, "name": "b"}},
      {{"type": "add", "inputs": ["a", "b"]}}, {{"type": "loss"}})",
                                 causal));
  }
}

TEST_CASE("gates, scales, group norm and parts of the channels come back at any length") {
  check_round_trip(sequence_network("[4, 7]", R"(
    {"type": "conv1d", "n_out": 12, "kernel": 2}, {"type": "slice", "start": 2, "size": 6},
    {"type": "channel_shuffle", "groups": 2}, {"type": "scale"},
    {"type": "group_norm", "groups": 3, "activation": "hard_swish", "name": "a"},
    {"type": "global_pool", "name": "b"}, {"type": "multiply", "inputs": ["a", "b"]},
    {"type": "loss"})"),
                   {7, 4});
}

TEST_CASE("random networks on sequences come back from ONNX") {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    const NetworkConfig config = random_sequence_network(seed, DType::float32);
    const Index steps = config.input[config.input.rank() - 1];
    check_round_trip(config, {steps});
  }
}

TEST_CASE("a network that needs every step is exported at its own length") {
  check_round_trip(sequence_network("[3, 5]", R"({"type": "gru", "n_out": 4},
    {"type": "lrn", "alpha": 0.3}, {"type": "output", "n_out": 2})"),
                   {5}, false);
}

TEST_CASE("an export takes ids as int64, and says what it leaves to its user") {
  const TempFolder folder;
  const auto notices = [&](const MultiLayerNetwork& network) {
    network.save(folder / "a.safetensors");
    return notices_of(export_onnx(folder / "a.safetensors", folder / "a.onnx"));
  };
  const MultiLayerNetwork text(sequence_network(
      "[4]", R"({"type": "embedding", "vocabulary": 7, "n_out": 3}, {"type": "loss"})"));
  CHECK_THAT(notices(text), Contains("takes no lengths") && !Contains("preprocessing"));
  const OnnxModel file = converters::read_onnx(folder / "a.onnx");
  CHECK(file.inputs.front().type == ElementType::int64);
  CHECK(file.outputs.front().sizes == Sizes{free_size, 3, free_size});

  MultiLayerNetwork photos(network_of({1, 2, 2}, {}));
  CHECK_THAT(notices(photos), !Contains("lengths") && !Contains("preprocessing"));
  photos.set_preprocessing({.images = ImagePreprocessing{.mean = {0.5}}});
  CHECK_THAT(notices(photos), Contains("preprocessing"));
}

TEST_CASE("a program's type is not taken for the built-in layer of its name") {
  Foreign graph({2}, 17);
  graph.node("LayerNormalization", "y", {"x"});
  const TempFolder folder;
  register_layer<OwnNorm>();
  MultiLayerNetwork(network_of({2}, {OwnNorm{}})).save(folder / "a.safetensors");
  CHECK_THAT(input_error_of([&] { export_onnx(folder / "a.safetensors", folder / "a.onnx"); }),
             Contains("own type of layer"));
  CHECK_THAT(graph.refusal(), Contains("a type of its own by that name"));
  unregister_layer<OwnNorm>();
}

}  // namespace lamina::test::sequences
