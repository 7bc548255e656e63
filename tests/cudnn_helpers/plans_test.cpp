// The real cuDNN library plans convolutions for an H100 that is only described to it.

#include <filesystem>

#include <catch2/catch.hpp>

#include "cudnn_helpers/convolution/graph_api.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using namespace cudnn;

Descriptor h100() {
  const std::string json = read_file(source_path("tests/cudnn_helpers/h100.json"));
  return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
           std::vector(json.begin(), json.end()))
      .finalize();
}

bool is_convolution(const Layer& layer) {
  return layer.config.type() == Conv2D::type || layer.config.type() == DepthwiseConv2D::type;
}

/// Checks that each pass has an engine under the default options, and returns them.
std::vector<ConvolutionEngine> engines_of(const Layer& layer, Index batch, Storage storage) {
  static const Descriptor gpu = h100();
  const bool is_half = storage != Storage::full;
  std::vector<ConvolutionEngine> engines;
  using enum ConvolutionPass;
  for (const ConvolutionPass pass : {forward, input_gradient, weight_gradient}) {
    const auto best =
        plan_engines({.device_properties = &gpu},
                     {pass, layer.input_shape().batched(batch), layer.parameter(weight_name).shape,
                      layer.output_shape.batched(batch), window_of(layer),
                      is_half ? Layout::nhwc : Layout::nchw, storage},
                     {is_half, false, false, std::size_t{1} << 30}, 1);
    CAPTURE(layer.name, pass, storage);
    REQUIRE(best.size() == 1);
    engines.push_back(best.front());
  }
  return engines;
}

void expect_tensor_cores(const Layer& layer, Storage storage) {
  CAPTURE(layer.name, storage);
  for (const ConvolutionEngine& engine : engines_of(layer, 256, storage)) {
    CHECK(engine.is_deterministic);
    if (layer.parameter(weight_name).shape[1] < tensor_core_channels) continue;
    CHECK(engine.uses_tensor_cores == (storage != Storage::full));
  }
}

TEST_CASE(
    "the examples' convolutions have deterministic engines, with tensor cores in half storage") {
  const Storage storage = GENERATE(Storage::full, Storage::bfloat16, Storage::float16);
  for (const auto& file : std::filesystem::directory_iterator(source_path("examples"))) {
    if (file.path().extension() != ".json") continue;
    CAPTURE(file.path());
    const Graph graph(Config::load(file.path()).network);
    for (const Layer& layer : graph.layers()) {
      if (is_convolution(layer)) expect_tensor_cores(layer, storage);
    }
  }
}

TEST_CASE("convolutions of awkward shapes have an engine for every pass") {
  const Storage storage = GENERATE(Storage::full, Storage::bfloat16, Storage::float16);
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const Graph graph(random_network(seed, DType::float32));
    for (const Layer& layer : graph.layers()) {
      CAPTURE(seed);
      if (is_convolution(layer)) (void)engines_of(layer, 3, storage);
    }
  }
}

}  // namespace
}  // namespace lamina::test
