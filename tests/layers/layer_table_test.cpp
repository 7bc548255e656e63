// Each row of the table runs on the layer tester, and then inside a network:
// on each instruction set, fused with its followers, at several thread counts, in both workspace
// modes and with NaN. A row for sequences does so with lengths too.

#include "tests/layers/layer_table.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"
#include "validation/random_lengths.hpp"

namespace lamina::test {
namespace {

using enum Activation;

/// The branches, the shortcut, and then the row's layers.
NetworkConfig network_for(const Row& row, DType dtype = DType::float64) {
  auto builder = NetworkConfig::builder().seed(7).dtype(dtype).input(row.input);
  Wiring wiring{.inputs = {"input"}};
  for (const LayerConfig& branch : row.branches) {
    wiring.inputs.push_back(std::to_string(wiring.inputs.size() - 1));
    builder.layer(branch, {.inputs = {"input"}});
  }
  if (row.shortcut) builder.layer(*row.shortcut, {.name = "shortcut", .inputs = {"input"}});
  for (Index i = 0; i < std::ssize(row.layers); ++i) {
    if (i > 0 && row.layers[i].type() == Add::type) {
      wiring.inputs = {std::to_string(row.index_under_test() + i - 1),
                       row.shortcut ? "shortcut" : "input"};
    }
    builder.layer(row.layers[i], std::exchange(wiring, {}));
  }
  const std::string_view last = row.layers.back().type();
  if (last == Output::type || last == LossLayer::type) return builder.build();
  NetworkConfig flat = NetworkConfig::Builder(builder).layer(Output{.n_out = 3}).build();
  // An output layer would need every step of a sequence, and so refuse lengths.
  if (!Graph(flat).layers().back().input_steps.front()) return flat;
  return builder.layer(Conv1D{.n_out = 3, .kernel = 1}).layer(LossLayer{}).build();
}

/// One with no lengths and, if the network takes them, one with all sorts and one with short ones.
std::vector<DataSet> batches_for(const NetworkConfig& config, Index examples) {
  const Graph graph(config);
  if (!validation::takes_lengths(graph)) return {random_data(config, examples)};
  return {random_data(config, examples), random_sequences(config, examples, graph.steps()),
          random_sequences(config, examples, validation::short_length(graph))};
}

Layer layer_under_test(const Row& row) {
  return Graph(network_for(row)).layers()[row.index_under_test()];
}

/// A letter for each output of the layer under test: NaN, infinite or neither.
std::string kinds_of_output(const Row& row, const Backend& backend, const Tensor& features,
                            DType dtype) {
  Tensor output(layer_under_test(row).output_shape.batched(features.shape()[0]), dtype);
  make_engine(network_for(row, dtype), backend)
      ->infer({.batch = {features}, .output = output.bytes().data()},
              {.fuse = false, .last_layer = row.index_under_test()});
  std::string kinds;
  for (const double x : values_of(output)) {
    kinds += std::isnan(x) ? 'n' : std::isinf(x) ? 'i' : '.';
  }
  return kinds;
}

NamedTensors trace_on(const Backend& backend, const NetworkConfig& config, const DataSet& batch,
                      const RuntimeConfig& runtime = {}) {
  return trace(*make_engine(config, backend, runtime), batch);
}

void check_agreement(const NetworkConfig& config, Index examples, double tolerance) {
  for (const DataSet& batch : batches_for(config, examples)) {
    const NamedTensors expected = trace_on(reference_backend(), config, batch);
    for (const Backend* backend : host_backends()) {
      INFO("on " << label_of(*backend) << (batch.lengths.size() > 0 ? ", with lengths" : ""));
      CHECK_THAT(mismatch(trace_on(*backend, config, batch), expected, tolerance),
                 Catch::Equals(""));
    }
  }
}

double tolerance_of(DType dtype) { return dtype == DType::float64 ? 1e-11 : 2e-4; }

TEST_CASE("every type of layer and every activation has a row in the table") {
  const std::string catalogue = read_file(source_path("docs/layer-catalogue.md"));
  std::set<std::string_view> types;
  std::set<Activation> activations;
  for (const Row& row : layer_table()) {
    types.insert(row.layers.front().type());
    activations.insert(layer_under_test(row).activation);
  }
  for (const std::string_view type : layer_type_names()) {
    INFO(type);
    CHECK(types.contains(type));
    CHECK(catalogue.find("\n| `" + std::string(type) + "` (") != std::string::npos);
  }
  CHECK(activations.size() == names_of(Activation{}).size());
}

TEST_CASE("every row passes every module of the layer tester") {
  for (const Row& row : layer_table()) {
    const LayerTestReport report = test_layer({.layer = row.layers.front(),
                                               .inputs = layer_under_test(row).input_shapes,
                                               .batch_size = row.batch,
                                               .trials = 1,
                                               .helpers = Helpers::cpu});
    INFO(row.name << "\n" << report.to_text());
    for (const ModuleResult& result : report.modules) CHECK(result.verdict() == Verdict::passed);
    // A row whose helper declined, or whose gradient is zero, would test less than it seems to.
    for (const TestModule module : {TestModule::gradients, TestModule::helpers}) {
      const std::vector<LayerCheck>& checks = report.result_of(module).checks;
      CHECK(std::ranges::count(checks, Verdict::skipped, &LayerCheck::verdict) == 0);
    }
  }
}

// The tester sees neither the penalties nor the plan's wiring.
TEST_CASE("a whole network's gradient is the slope of its score") {
  constexpr double step = 1e-6;
  for (const Row& row : layer_table()) {
    NetworkConfig config = network_for(row);
    if (row.layers.front().type() == LossLayer::type) {  // it needs a parameter before it
      config.layers.front().wiring.inputs.clear();
      config.layers.insert(config.layers.begin(), {BatchNorm{}});
    }
    const auto engine = make_engine(config, *host_backends()[1]);
    const DataSet batch = batches_for(config, std::min<Index>(row.batch, 3)).back();
    const NamedTensors analytic = trace(*engine, batch);
    Parameters& parameters = engine->parameters();
    const Parameters::Entry& first = parameters.entries().front();
    const std::vector<double> slopes = values_of(analytic.at(first.name + ".grad"));
    const auto steepest = std::ranges::max_element(slopes, {}, [](double x) { return x * x; });
    const auto score_after = [&](double change) {
      Tensor values = parameters.value(first);
      values.values<double>()[steepest - slopes.begin()] += change;
      parameters.set_value(first, values);
      return parameters.penalty() +
             engine->run({.batch = batch.size(), .mode = Mode::training, .loss = true}, {batch});
    };
    const double above = score_after(step);
    const double below = score_after(-2 * step);
    INFO(row.name << ", " << first.name);
    CHECK(*steepest == Approx((above - below) / (2 * step)).epsilon(1e-6).margin(2e-8));
  }
}

TEST_CASE("the CPU helpers agree with the reference on each instruction set") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  REQUIRE(host_backends().size() >= 2);
  for (const Row& row : layer_table()) {
    INFO(row.name << " in " << to_string(dtype));
    check_agreement(network_for(row, dtype), row.batch, tolerance_of(dtype));
  }
}

TEST_CASE("random networks agree with the reference on each instruction set") {
  const auto draw = GENERATE(&random_network, &random_sequence_network, &random_block_network);
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const NetworkConfig config = draw(seed, DType::float64);
    INFO("seed " << seed << ": " << config.to_json());
    CHECK(NetworkConfig::from_json(config.to_json()) == config);
    check_agreement(config, 5, 1e-9);
  }
}

TEST_CASE("threads and the workspace mode change no bit") {
  const RuntimeConfig other{.workspace = {WorkspaceMode::none, WorkspaceMode::none}, .threads = 3};
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_for(row, DType::float32);
    for (const DataSet& batch : batches_for(config, row.batch)) {
      for (const Backend* backend : host_backends()) {
        INFO(row.name << " on " << label_of(*backend));
        CHECK(trace_on(*backend, config, batch, {.threads = 1}) ==
              trace_on(*backend, config, batch, other));
      }
    }
  }
}

TEST_CASE("NaN and infinity pass through every helper as through the reference") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double odd_value = GENERATE(std::nan(""), std::numeric_limits<double>::infinity(),
                                    -std::numeric_limits<double>::infinity());
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_for(row, dtype);
    if (layer_under_test(row).reads_ids()) continue;
    Tensor features(random_data(config, 2).features, DType::float64);
    std::ranges::fill(features.values<double>().first(2), odd_value);  // a stride may skip one
    const std::string_view type = row.layers.front().type();
    if (type == Crop2D::type || type == Slice::type) {  // which may drop both
      for (Index i = 0; i < features.size(); i += 2) features.values<double>()[i] = odd_value;
    }
    const std::string expected = kinds_of_output(row, reference_backend(), features, dtype);
    INFO(row.name);
    if (std::isnan(odd_value)) CHECK(expected.find('n') != std::string::npos);
    for (const Backend* backend : host_backends()) {
      INFO("with " << odd_value << " on " << label_of(*backend));
      CHECK((kinds_of_output(row, *backend, features, dtype) == expected));
    }
  }
}

}  // namespace
}  // namespace lamina::test
