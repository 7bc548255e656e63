// The real cuDNN library plans convolutions for an H100 that is only described to it.

#include <algorithm>
#include <filesystem>
#include <set>

#include <catch2/catch.hpp>

#include "cudnn_helpers/convolution/graph_api.hpp"
#include "layers/builtin/convolution.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"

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
  const std::string_view type = layer.config.type();
  return type == Conv1D::type || type == Conv2D::type || type == DepthwiseConv2D::type ||
         is_transposed(layer);
}

/// The least that any GPU allows.
constexpr std::size_t least_workspace_limit = std::size_t{1} << 30;

/// One way in which a float32 network computes.
struct Arithmetic {
  Storage storage;
  bool tf32 = false;

  [[nodiscard]] EngineRules default_rules() const {
    return {tf32 || storage != Storage::full, false, false, least_workspace_limit};
  }
};

const std::vector<Arithmetic> arithmetics{
    {Storage::full}, {Storage::full, true}, {Storage::bfloat16}, {Storage::float16}};

std::vector<ConvolutionEngine> engines_of(const ConvolutionProblem& problem,
                                          const EngineRules& rules, std::size_t most = 1) {
  static const Descriptor gpu = h100();
  return plan_engines({.device_properties = &gpu}, problem, rules, most);
}

ConvolutionEngine best_engine(const ConvolutionProblem& problem, const EngineRules& rules) {
  const std::vector<ConvolutionEngine> engines = engines_of(problem, rules);
  CAPTURE(to_string(problem.input), to_string(problem.weight), problem.pass, problem.ending,
          problem.storage, rules.tensor_cores);
  REQUIRE(engines.size() == 1);
  return engines.front();
}

/// Each pass of each convolution, but of equal ones only the first.
std::vector<ConvolutionProblem> problems_of(const NetworkConfig& network, Index batch,
                                            Storage storage) {
  const Graph graph(network);
  std::vector<ConvolutionProblem> problems;
  std::set<std::vector<Index>> seen;
  for (const Layer& layer : graph.layers()) {
    if (!is_convolution(layer)) continue;
    using enum ConvolutionPass;
    for (const ConvolutionPass pass : {forward, input_gradient, weight_gradient}) {
      const ConvolutionProblem problem = problem_of(pass, layer, batch, storage);
      if (seen.insert(key_of(problem)).second) problems.push_back(problem);
    }
  }
  return problems;
}

void expect_good_engine(const ConvolutionProblem& problem, const EngineRules& rules) {
  const ConvolutionEngine engine = best_engine(problem, rules);
  CAPTURE(to_string(problem.input), to_string(problem.weight), problem.pass, problem.storage);
  CHECK(engine.is_deterministic);
  CHECK(engine.workspace_bytes <= rules.workspace_limit);
  if (!rules.tensor_cores) CHECK(!engine.uses_tensor_cores);
  if (problem.storage != Storage::full && problem.weight[1] >= tensor_core_channels) {
    CHECK(engine.uses_tensor_cores);
  }
}

/// With uneven and causal padding, and the dense layers of a transformer.
NetworkConfig convolutions_over_steps() {
  return network_of(
      {1, 256},
      {Conv1D{.n_out = 128, .kernel = 8, .padding = Padding1D::same()},
       Conv1D{.n_out = 256, .kernel = 4, .stride = 2, .padding = Padding1D::same()},
       Conv1D{.n_out = 128, .kernel = 3, .padding = Padding1D::causal(), .dilation = 8},
       Conv1D{.n_out = 512, .kernel = 1}, Conv1D{.n_out = 65, .kernel = 1}, LossLayer{}},
      DType::float32);
}

/// The ways in which decoders double the size of an image.
NetworkConfig transposed_convolutions() {
  return network_of(
      {256, 12, 16},
      {ConvTranspose2D{.n_out = 128, .kernel = 2, .stride = 2},
       ConvTranspose2D{.n_out = 64, .kernel = 4, .stride = 2, .padding = 1},
       ConvTranspose2D{.n_out = 11, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1},
       LossLayer{}},
      DType::float32);
}

/// With the batch size of each.
std::vector<std::pair<NetworkConfig, Index>> examples_and_resnet50() {
  std::vector<std::pair<NetworkConfig, Index>> networks{
      {resnet(50), 32}, {convolutions_over_steps(), 16}, {transposed_convolutions(), 8}};
  for (const auto& file : std::filesystem::directory_iterator(source_path("examples"))) {
    if (file.path().extension() != ".json") continue;
    const Config config = Config::load(file.path());
    networks.emplace_back(config.network, config.training.batch_size);
  }
  return networks;
}

TEST_CASE(
    "the examples' convolutions have deterministic engines, with tensor cores in half types") {
  const Arithmetic arithmetic = GENERATE(from_range(arithmetics));
  for (const auto& [network, own_batch] : examples_and_resnet50()) {
    for (const Index batch : {own_batch, Index{256}}) {
      for (const ConvolutionProblem& problem : problems_of(network, batch, arithmetic.storage)) {
        expect_good_engine(problem, arithmetic.default_rules());
      }
    }
  }
}

TEST_CASE("the examples' convolutions have engines that add a bias, with or without a ReLU") {
  const Arithmetic arithmetic = GENERATE(from_range(arithmetics));
  const EngineRules rules = arithmetic.default_rules();
  for (const auto& [network, batch] : examples_and_resnet50()) {
    for (ConvolutionProblem problem : problems_of(network, batch, arithmetic.storage)) {
      const bool has_groups = problem.weight[1] < problem.input[1];
      if (problem.pass != ConvolutionPass::forward || has_groups) continue;
      for (const Ending ending : {Ending::bias, Ending::bias_and_relu}) {
        problem.ending = ending;
        expect_good_engine(problem, rules);
      }
    }
  }
}

TEST_CASE("each rule keeps out engines that cuDNN would offer") {
  const ConvolutionProblem problem = problems_of(resnet(18), 256, Storage::full).at(4);
  const auto offers = [&](const EngineRules& rules, const auto& is_wanted) {
    return std::ranges::any_of(engines_of(problem, rules, 64), is_wanted);
  };
  const auto varies = [](const ConvolutionEngine& engine) { return !engine.is_deterministic; };
  const auto is_large = [](const ConvolutionEngine& engine) {
    return engine.workspace_bytes > 1 << 20;
  };
  const EngineRules lax{true, true, true, least_workspace_limit};
  const EngineRules strict{false, false, false, 1 << 20};
  CHECK(offers(lax, varies));
  CHECK(!offers(strict, varies));
  CHECK(offers(lax, is_large));
  CHECK(!offers(strict, is_large));
  CHECK(offers(lax, &ConvolutionEngine::uses_tensor_cores));
  CHECK(!offers(strict, &ConvolutionEngine::uses_tensor_cores));
}

TEST_CASE("convolutions of awkward shapes have an engine for every pass") {
  const Arithmetic arithmetic = GENERATE(from_range(arithmetics));
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    const auto draw = seed < 40   ? random_network
                      : seed < 70 ? random_sequence_network
                                  : random_block_network;
    const NetworkConfig network = draw(seed, DType::float32);
    for (ConvolutionProblem problem : problems_of(network, 3, arithmetic.storage)) {
      (void)best_engine(problem, arithmetic.default_rules());
      if (problem.pass != ConvolutionPass::forward) continue;
      // There need be no fused engine, but asking for one must not be an error.
      problem.ending = seed % 2 == 0 ? Ending::bias : Ending::bias_and_relu;
      CHECK_NOTHROW(engines_of(problem, arithmetic.default_rules()));
    }
  }
}

}  // namespace
}  // namespace lamina::test
