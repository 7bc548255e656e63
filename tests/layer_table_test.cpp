// One row for each case of each layer. A row yields its gradient, round-trip, helper, workspace,
// thread and NaN tests.

#include <algorithm>
#include <cmath>
#include <limits>

#include <catch2/catch.hpp>

#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

struct Row {
  std::string name;
  Shape input;
  std::vector<LayerConfig> layers;
  Index batch = 3;
};

using enum Activation;

const std::vector<Row>& layer_table() {
  static const std::vector<Row> rows{
      {"conv",
       {3, 7, 6},
       {Conv2D{.n_out = 5, .kernel = 3, .activation = elu, .l1 = 0.01, .l2 = 0.1}}},
      {"conv, oblong, strided and dilated",
       {5, 9, 11},
       {Conv2D{.n_out = 19, .kernel = {2, 3}, .stride = {3, 2}, .padding = {2, 1}, .dilation = 2}}},
      {"conv, uneven same",
       {17, 6, 8},
       {Conv2D{
           .n_out = 4, .kernel = {4, 3}, .stride = 2, .padding = Padding::same(), .bias = false}}},
      {"conv, stride past the kernel", {2, 8, 7}, {Conv2D{.n_out = 3, .kernel = 1, .stride = 3}}},
      {"conv, padding past the kernel", {1, 3, 4}, {Conv2D{.n_out = 2, .kernel = 2, .padding = 3}}},
      {"conv, softmax", {2, 4, 4}, {Conv2D{.n_out = 70, .kernel = 2, .activation = softmax}}},
      {"conv, many bands", {2, 23, 29}, {Conv2D{.n_out = 9, .kernel = 3, .padding = 1}}, 7},
      {"conv, many tiles", {100, 4, 5}, {Conv2D{.n_out = 210, .kernel = 3, .padding = 1}}, 30},
      {"conv, fused activation",
       {4, 5, 5},
       {Conv2D{.n_out = 6, .kernel = 3}, ActivationLayer{tanh}}},
      {"max pool", {19, 7, 8}, {Pool2D{.kernel = 3, .stride = 2, .padding = 1}}},
      {"max pool, gaps", {3, 9, 9}, {Pool2D{.kernel = {1, 2}, .stride = 3}}},
      {"max pool, past 256 cells", {5, 18, 19}, {Pool2D{.kernel = 17, .stride = 1}}},
      {"average pool",
       {19, 6, 7},
       {Pool2D{.mode = PoolMode::avg, .kernel = {3, 2}, .stride = 2, .padding = Padding::same()}}},
      {"average pool, counting padding",
       {4, 5, 5},
       {Pool2D{
           .mode = PoolMode::avg, .kernel = 3, .stride = 1, .padding = 2, .count_padding = true}}},
      {"batch norm", {19, 3, 4}, {BatchNorm{.decay = 0.7, .activation = relu}}},
      {"batch norm, many rows", {5, 40, 41}, {BatchNorm{}, ActivationLayer{sigmoid}}, 6},
      {"batch norm, flat", {37}, {BatchNorm{.eps = 1e-3}}, 5},
      {"batch norm, one value per channel", {9}, {BatchNorm{}}, 1},
      {"lrn", {19, 3, 2}, {LRN{.alpha = 0.5}}},
      {"lrn, any power and a wide window",
       {3, 2, 2},
       {LRN{.k = 1, .n = 9, .alpha = 2, .beta = 0.6}}},
      {"lrn, flat", {11}, {LRN{.n = 3, .alpha = 0.5}}},
      {"dense", {3, 4, 5}, {Dense{.n_out = 13, .activation = sigmoid, .l2 = 0.05}}},
      {"dense, deep", {5000}, {Dense{.n_out = 7, .bias = false}}, 19},
      {"dense, wide", {9}, {Dense{.n_out = 530}, ActivationLayer{softmax}}, 270},
      {"identity", {3, 4, 5}, {ActivationLayer{identity}}},
      {"relu", {3, 4, 5}, {ActivationLayer{relu}}},
      {"elu", {3, 4, 5}, {ActivationLayer{elu}}},
      {"tanh", {3, 4, 5}, {ActivationLayer{tanh}}},
      {"sigmoid", {3, 4, 5}, {ActivationLayer{sigmoid}}},
      {"softmax", {19, 2, 3}, {ActivationLayer{softmax}}},
      {"dropout", {3, 4, 5}, {Dropout{.rate = 0.4}}},
      {"dropout, channels-last", {19, 31, 30}, {Pool2D{.kernel = 1}, Dropout{.rate = 0.4}}},
      {"output", {2, 3, 4}, {Output{.n_out = 21, .l1 = 0.01}}},
      {"output, logits", {6}, {Output{.n_out = 4, .bias = false, .activation = identity}}},
  };
  return rows;
}

/// Compares some entries of `gradient` with central differences of the score. `score_with` puts
/// changed values in place, and scores them.
void check_differences(Tensor values, const Tensor& gradient,
                       const std::function<double(const Tensor&)>& score_with) {
  constexpr double step = 1e-6;
  constexpr Index samples = 8;
  const std::vector<double> slopes = values_of(gradient);
  const auto steepest = std::ranges::max_element(slopes, {}, [](double x) { return std::abs(x); });
  for (Index sample = 0; sample < samples; ++sample) {
    const Index i = sample == 0 ? steepest - slopes.begin() : (sample * 7919) % values.size();
    double& value = values.values<double>()[i];
    const double original = value;
    value = original + step;
    const double above = score_with(values);
    value = original - step;
    const double below = score_with(values);
    value = original;
    CHECK(slopes[i] == Approx((above - below) / (2 * step)).epsilon(1e-6).margin(2e-8));
  }
  score_with(values);
}

void check_gradients(const Row& row, const Backend& backend) {
  const NetworkConfig config = network_of(row.input, row.layers);
  const auto engine = make_engine(config, backend);
  DataSet batch = random_data(config, std::min<Index>(row.batch, 3));
  const NamedTensors analytic = trace(*engine, batch);
  const auto score = [&] {
    return engine->run({.batch = batch.size(), .mode = Mode::training},
                       {batch.features, batch.labels}) +
           engine->parameters().penalty();
  };
  check_differences(batch.features, analytic.at("features.grad"), [&](const Tensor& features) {
    batch.features = features;
    return score();
  });
  for (const Parameters::Entry& entry : engine->parameters().entries()) {
    if (entry.spec->is_statistic) continue;
    INFO(entry.name);
    check_differences(engine->parameters().value(entry), analytic.at(entry.name + ".grad"),
                      [&](const Tensor& values) {
                        engine->parameters().set_value(entry, values);
                        return score();
                      });
  }
}

NamedTensors trace_on(const Backend& backend, const NetworkConfig& config, Index batch,
                      const RuntimeConfig& runtime = {}) {
  return trace(*make_engine(config, backend, runtime), random_data(config, batch));
}

double tolerance_of(DType dtype) { return dtype == DType::float64 ? 1e-11 : 2e-4; }

TEST_CASE("every type of layer has a row in the table") {
  for (const std::string_view type : layer_type_names()) {
    INFO(type);
    CHECK(std::ranges::any_of(layer_table(),
                              [&](const Row& row) { return row.layers[0].type() == type; }));
  }
}

TEST_CASE("gradients agree with finite differences") {
  for (const Row& row : layer_table()) {
    for (const Backend* backend : {host_backends()[0], host_backends()[1]}) {
      INFO(row.name << " on " << label_of(*backend));
      check_gradients(row, *backend);
    }
  }
}

TEST_CASE("a layer survives the trip through JSON") {
  for (const Row& row : layer_table()) {
    INFO(row.name);
    const NetworkConfig config = network_of(row.input, row.layers);
    const NetworkConfig again = NetworkConfig::from_json(config.to_json());
    CHECK(again == config);
    // A field that its list left out would be lost on both sides of that comparison, but not this.
    CHECK(trace_on(*host_backends()[1], again, 2) == trace_on(*host_backends()[1], config, 2));
  }
}

TEST_CASE("the CPU helpers agree with the reference on each instruction set") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  REQUIRE(host_backends().size() >= 2);
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_of(row.input, row.layers, dtype);
    const NamedTensors expected = trace_on(reference_backend(), config, row.batch);
    for (const Backend* backend : host_backends()) {
      INFO(row.name << " in " << to_string(dtype) << " on " << label_of(*backend));
      CHECK_THAT(mismatch(trace_on(*backend, config, row.batch), expected, tolerance_of(dtype)),
                 Catch::Equals(""));
    }
  }
}

TEST_CASE("random networks agree with the reference on each instruction set") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const NetworkConfig config = random_network(seed, DType::float64);
    const NamedTensors expected = trace_on(reference_backend(), config, 5);
    for (const Backend* backend : host_backends()) {
      INFO("seed " << seed << " on " << label_of(*backend) << ": " << config.to_json());
      CHECK_THAT(mismatch(trace_on(*backend, config, 5), expected, 1e-9), Catch::Equals(""));
    }
  }
}

TEST_CASE("threads and the workspace mode change no bit") {
  const RuntimeConfig other{.workspace = {WorkspaceMode::none, WorkspaceMode::none}, .threads = 3};
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_of(row.input, row.layers, DType::float32);
    for (const Backend* backend : host_backends()) {
      INFO(row.name << " on " << label_of(*backend));
      CHECK(trace_on(*backend, config, row.batch, {.threads = 1}) ==
            trace_on(*backend, config, row.batch, other));
    }
  }
}

TEST_CASE("NaN and infinity pass through every helper as through the reference") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double odd_value = GENERATE(std::nan(""), std::numeric_limits<double>::infinity(),
                                    -std::numeric_limits<double>::infinity());
  const auto kinds = [](const Tensor& tensor) {
    std::string text;
    for (const double x : values_of(tensor)) {
      text += std::isnan(x) ? 'n' : std::isinf(x) ? 'i' : '.';
    }
    return text;
  };
  for (const Row& row : layer_table()) {
    const NetworkConfig config = network_of(row.input, row.layers, dtype);
    Tensor features(random_data(config, 2).features, DType::float64);
    std::ranges::fill(features.values<double>().first(2), odd_value);  // a stride may skip one
    const std::string expected =
        kinds(first_output(*make_engine(config, reference_backend()), features));
    if (std::isnan(odd_value)) CHECK(expected.find('n') != std::string::npos);
    for (const Backend* backend : host_backends()) {
      INFO(row.name << " with " << odd_value << " on " << label_of(*backend));
      CHECK((kinds(first_output(*make_engine(config, *backend), features)) == expected));
    }
  }
}

}  // namespace
}  // namespace lamina::test
