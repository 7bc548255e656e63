// The validator's verdict on the helpers, which it loads as a program would: as a module.

#include <algorithm>
#include <cstdlib>

#include <catch2/catch.hpp>

#include <lamina/validation.hpp>
#include "tests/cudnn_helpers/support.hpp"
#include "tests/support/random_networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

// The loader looks only once, so this must precede every test.
[[maybe_unused]] const int module_chosen = setenv("LAMINA_CUDNN_MODULE", STAND_IN_MODULE, 1);

const std::vector<std::pair<DType, Precision>> four_types{{DType::float64, Precision::full},
                                                          {DType::float32, Precision::full},
                                                          {DType::float32, Precision::bfloat16},
                                                          {DType::float32, Precision::float16}};

void expect_to_pass(const NetworkConfig& network, const std::vector<TestCase>& cases,
                    Precision precision = Precision::full) {
  const ValidationReport report = validate(network, cases, {.threads = 1, .precision = precision});
  INFO(network.to_json() << "\n" << report.to_text());
  CHECK(report.cases.size() == cases.size());
  CHECK(report.passed());
}

TEST_CASE("each helper passes the validator alone, and mixed with the CPU's") {
  const auto [dtype, precision] = GENERATE(from_range(four_types));
  const NetworkConfig network =
      network_named(GENERATE("every_layer", "every_sequence_layer", "every_causal_layer",
                             "every_pixel_layer", "every_patch_layer"),
                    dtype);
  const auto [helpers, elsewhere] =
      GENERATE(std::pair(Helpers::cudnn, Helpers::reference),
               std::pair(Helpers::cudnn, Helpers::cpu), std::pair(Helpers::cpu, Helpers::cudnn));
  expect_to_pass(network, standard_cases(network, {.helpers = helpers, .elsewhere = elsewhere}),
                 precision);
}

TEST_CASE("frozen layers and learning-rate factors pass the validator") {
  NetworkConfig network = every_layer();
  network.layers[0].wiring.frozen = GENERATE(false, true);
  network.layers[1].wiring.frozen = true;
  network.layers[5].wiring.learning_rate_factor = 0.1;
  expect_to_pass(network, {{.helpers = Helpers::cudnn, .batch_size = 4}});
}

TEST_CASE("the example networks pass the validator at a reduced size") {
  const auto [name, side] = GENERATE(table<std::string, Index>(
      {{"conv_pool", 32}, {"conv_batchnorm", 19}, {"conv_lrn", 19}, {"fashion_mnist", 8}}));
  NetworkConfig network = Config::load(source_path("examples/" + name + ".json")).network;
  const auto [dtype, precision] = GENERATE(from_range(four_types));
  network.dtype = dtype;
  network.input = {network.input[0], side, side};
  for (LayerEntry& layer : network.layers) {
    if (auto* conv = layer.config.get_if<Conv2D>()) conv->n_out = std::min<Index>(conv->n_out, 8);
  }
  expect_to_pass(network, {{.helpers = Helpers::cudnn, .batch_size = 4}}, precision);
}

TEST_CASE("random networks pass the validator") {
  const auto [dtype, precision] = GENERATE(from_range(four_types));
  const auto draw = GENERATE(&random_network, &random_block_network);
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    expect_to_pass(draw(seed, dtype), {{.helpers = Helpers::cudnn, .batch_size = 4}}, precision);
  }
}

TEST_CASE("random networks for sequences pass the validator") {
  const auto [dtype, precision] = GENERATE(from_range(four_types));
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    expect_to_pass(random_sequence_network(seed, dtype),
                   {{.helpers = Helpers::cudnn, .batch_size = 3}}, precision);
  }
}

TEST_CASE("the gradients of a group of two values cancel in half storage too") {
  const NetworkConfig network = network_of(
      {16}, {GroupNorm{.groups = 8, .activation = Activation::softplus}}, DType::float32);
  const auto batch = std::make_shared<DataSet>(random_data(network, 4));
  const std::span<float> features = batch->features.values<float>();
  for (std::size_t i = 0; i < features.size(); i += 2) features[i + 1] = features[i] + 0.0625F;
  expect_to_pass(network,
                 {{.helpers = Helpers::cudnn, .phases = {Phase::backward}, .batch = batch}},
                 GENERATE(Precision::bfloat16, Precision::float16));
}

TEST_CASE("the layer tester checks and times cuDNN's helpers, and skips one that declines") {
  const auto report_on = [](const LayerConfig& layer) {
    return test_layer({.layer = layer,
                       .inputs = {{3, 6, 5}},
                       .batch_size = 3,
                       .trials = 1,
                       .helpers = Helpers::cudnn,
                       .modules = {TestModule::helpers, TestModule::performance}});
  };
  for (const LayerConfig& layer : std::vector<LayerConfig>{
           Conv2D{.n_out = 4, .kernel = 3, .activation = Activation::relu}, Pool2D{.kernel = 2},
           BatchNorm{}, Dropout{.rate = 0.3}, ConvTranspose2D{.n_out = 2, .kernel = 3, .stride = 2},
           GroupNorm{.groups = 3}, Reshape{{5, 18}}, Output{.n_out = 4}}) {
    const LayerTestReport report = report_on(layer);
    INFO(report.to_text());
    CHECK(report.result_of(TestModule::helpers).verdict() == Verdict::passed);
    CHECK(report.performance.back().helper == "cudnn");
  }
  CHECK(report_on(LRN{.n = 17}).result_of(TestModule::helpers).verdict() == Verdict::skipped);
}

TEST_CASE("a helper that cuDNN declines is an error, and never a pass") {
  const NetworkConfig network = network_of({4}, {LRN{.n = 17}});
  const auto error_with = [&](const TestCase& test) {
    return input_error_of([&] { (void)validate(network, {test}); });
  };
  CHECK_THAT(error_with({.helpers = Helpers::cudnn}), Contains("declined") && Contains("n <= 16"));
  CHECK_THAT(error_with({.helpers = Helpers::cudnn, .elsewhere = Helpers::cudnn}),
             Contains("another back end"));
}

}  // namespace
}  // namespace lamina::test
