#include <fmt/core.h>

#include <algorithm>

#include <catch2/catch.hpp>

#include "cpu_helpers/cpu_backend.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/validation/offsets.hpp"
#include "validation/cases.hpp"
#include "validation/replay.hpp"
#include "validation/snapshot.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

bool has_note(const ValidationReport& report, std::string_view words) {
  return std::ranges::any_of(
      report.notes, [&](const std::string& note) { return note.find(words) != std::string::npos; });
}

Config example(std::string_view name) {
  return Config::load(source_path(fmt::format("examples/{}.json", name)));
}

NetworkConfig small_network(DType dtype = DType::float64) {
  return network_of({2, 6, 6}, {Conv2D{.n_out = 4, .kernel = 3}, BatchNorm{}, Pool2D{.kernel = 2}},
                    dtype);
}

TEST_CASE("the example networks pass at reduced size") {
  const std::string name = GENERATE("conv_pool", "conv_batchnorm", "conv_lrn");
  NetworkConfig config = example(name).network;
  config.dtype = GENERATE(DType::float32, DType::float64);
  config.input = name == "conv_pool" ? Shape{3, 32, 32} : Shape{3, 27, 27};
  const ValidationReport report =
      validate(config, standard_cases(config, {.batch_size = 2}), {.threads = 1});
  INFO(report.to_text());
  CHECK(report.passed());
  CHECK(report.cases.back().max_relative_error() > 0);
}

TEST_CASE("200 random networks raise no false alarm") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const NetworkConfig config = random_network(seed, dtype);
    INFO("seed " << seed << ": " << config.to_json());
    const TestCase all{.batch_size = 2 + static_cast<Index>(seed % 4)};
    // A case for each layer type takes several times as long, so only some networks get them.
    const std::vector cases = seed % 5 == 0 ? standard_cases(config, all) : std::vector{all};
    const ValidationReport report = validate(config, cases, {.threads = 1});
    INFO(report.to_text());
    CHECK(report.passed());
  }
}

/// Returns how many could be judged. An offset may kill a layer, which the validator refuses.
int check_random_networks(std::uint64_t first, std::uint64_t count, double offset) {
  int judged = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const NetworkConfig config = random_network(seed, DType::float32);
    const auto batch_size = 2 + static_cast<Index>(seed % 15);
    const TestCase all = offset == 0 ? TestCase{.batch_size = batch_size}
                                     : case_with_offset(config, offset, batch_size);
    const std::string refusal = input_error_of([&] {
      const std::vector cases = seed % 5 == 0 ? standard_cases(config, all) : std::vector{all};
      const ValidationReport report = validate(config, cases, {.threads = 1});
      INFO("seed " << seed << ", offset " << offset << "\n" << report.to_text());
      CHECK(report.passed());
      ++judged;
    });
    CHECK_THAT(refusal, Contains("no error") || Contains("proves nothing"));
  }
  return judged;
}

TEST_CASE("an offset in the features raises no false alarm in float32") {
  CHECK(check_random_networks(0, 40, 1e4) > 35);
}

TEST_CASE("the rare ways in which float32 rounds raise no false alarm") {
  // Denormals before a max pool and in gradients, gelu after Winograd, and sums that cancel.
  const auto [seed, offset] = GENERATE(table<std::uint64_t, double>(
      {{29, 100}, {299, 100}, {828, 1e4}, {309, 1e4}, {853, 1e4}, {1329, 0}}));
  CHECK(check_random_networks(seed, 1, offset) == 1);
}

// It takes minutes, so it runs only when it is named.
TEST_CASE("2,000 random networks raise no false alarm in float32", "[.alarms]") {
  const double offset = GENERATE(0, 1e4, 1e2);
  CHECK(check_random_networks(0, 2000, offset) == 2000);
}

TEST_CASE("the reference gives the same bits on any number of threads") {
  const NetworkConfig config = network_of(
      {6, 40, 40},
      {Conv2D{.n_out = 12, .kernel = 3, .padding = 1, .activation = Activation::elu}, LRN{},
       BatchNorm{}, Pool2D{.kernel = 3, .stride = 2}, Conv2D{.n_out = 8, .kernel = 5}},
      DType::float32);
  const DataSet batch = random_data(config, 5);
  const auto trace_on = [&](Index threads) {
    return trace(*make_engine(config, reference_backend(), {.threads = threads}), batch);
  };
  CHECK((trace_on(1) == trace_on(3)));
}

TEST_CASE("a network that is frozen up to any of its layers can be validated") {
  NetworkConfig config = small_network(DType::float64);
  const Graph graph(config);
  for (const Layer& layer : graph.layers()) {
    config.frozen_through = layer.name;
    INFO(layer.name);
    CHECK(validate(config, {TestCase{}}).passed());
  }
}

TEST_CASE("clipping by norm raises no false alarm when only some layers are under test") {
  NetworkConfig config = small_network(GENERATE(DType::float32, DType::float64));
  config.updater = Nesterovs{.learning_rate = 0.1, .clip_norm = 1e-3};
  const ValidationReport report = validate(config, standard_cases(config));
  INFO(report.to_text());
  CHECK(report.passed());
}

TEST_CASE("training that explodes is resynchronised, and the report says so") {
  NetworkConfig config = network_of({20}, {Dense{.n_out = 30}, Dense{.n_out = 30}});
  CHECK(validate(config, {TestCase{}}).notes.empty());

  config.updater = Nesterovs{.learning_rate = 30.0};
  const ValidationReport report = validate(config, {TestCase{}});
  CHECK(report.passed());
  CHECK(has_note(report, "exploded at step 1"));

  config.dtype = DType::float32;
  config.updater = Nesterovs{.learning_rate = 1e20};
  const ValidationReport overflowing = validate(config, {TestCase{}});
  CHECK(overflowing.passed());
  CHECK(has_note(overflowing, "every training step"));
  CHECK(has_note(overflowing, "first weights again"));
}

TEST_CASE("training that magnifies rounding at a sane score raises no false alarm") {
  NetworkConfig config = example("fashion_mnist").network;
  config.dtype = DType::float64;
  const ValidationReport report = validate(config, {{.layer_types = {"conv2d"}, .batch_size = 2}});
  INFO(report.to_text());
  CHECK(report.passed());
  CHECK(has_note(report, "magnifies rounding"));
}

TEST_CASE("a model that is sure of its own data raises no false alarm") {
  NetworkConfig config = small_network(DType::float32);
  config.updater = Nesterovs{.learning_rate = 0.2};
  MultiLayerNetwork network(config);
  const auto batch = std::make_shared<DataSet>(random_data(config, 4));
  const auto training = std::make_shared<InMemoryIterator>(*batch);
  network.fit(*training, 300);
  REQUIRE(network.score(*batch, Mode::training) < 1e-4);
  const NamedTensors before = parameters_of(network);
  const ValidationReport report = validate(
      network, standard_cases(config, {.train_first = true, .batch = batch, .training = training}));
  INFO(report.to_text());
  CHECK(report.passed());
  CHECK(parameters_of(network) == before);
}

TEST_CASE("a case runs its own phases, under its own limits") {
  const ValidationReport report = validate(
      small_network(),
      {{.name = "forward only", .layer_types = {"conv2d"}, .phases = {Phase::forward}},
       {.limit = 1e-20},
       {.elementwise = ElementwiseLimits{.max_relative_error = 1e-8, .min_absolute_error = 1e-12}},
       // The bias before batch norm has a gradient of pure rounding, which only a floor excuses.
       {.elementwise = ElementwiseLimits{.max_relative_error = 1e-8}},
       {.layer_types = {"pool2d"}, .batch_size = 3, .limit = 0}});
  CHECK(report.cases[0].name == "forward only");
  CHECK(report.cases[0].phases.size() == 1);
  CHECK(report.cases[0].algorithms == std::map<std::string, std::string>{{"0", "direct"}});
  std::vector<bool> passed;
  passed.reserve(report.cases.size());
  for (const CaseResult& result : report.cases) passed.push_back(result.passed());
  CHECK(passed == std::vector{true, false, true, false, true});
  // An absolute limit excuses every difference here, but the report still has what was measured.
  CHECK(report.cases[2].max_relative_error() > 0);
  CHECK(report.cases[2].max_relative_error() < 1e-9);
  // Which of the bias's tensors is the first to round differently depends on the instruction set.
  CHECK_THAT(report.cases[3].failure.value_or(Failure{}).tensor, Catch::Contains("0.bias"));
  CHECK(!report.passed());
}

TEST_CASE("cases with the same data share one pass over it") {
  class Counting final : public DataSetIterator {
   public:
    void reset(Index /*epoch*/) override {}
    bool next(DataSet& batch) override {
      batch = random_data(small_network(), 3, ++batches);
      return true;
    }
    int batches = 0;
  };
  const auto training = std::make_shared<Counting>();
  std::vector<double> progress;
  (void)validate(small_network(), standard_cases(small_network(), {.training = training}),
                 {.on_progress = [&](std::string_view, double done) { progress.push_back(done); }});
  CHECK(training->batches == 6);
  CHECK((std::ranges::is_sorted(progress) && progress.back() > 0.9 && progress.back() < 1));
}

TEST_CASE("what could prove nothing is an error, and never a pass") {
  const auto error = [](const NetworkConfig& config, const TestCase& test) {
    return input_error_of([&] { (void)validate(config, {test}); });
  };
  CHECK_THAT(error(small_network(), {.layer_types = {"lrn"}}), Contains("has no lrn layer"));
  CHECK_THAT(error(small_network(), {.helpers = Helpers::reference}), Contains("against itself"));
  CHECK_THAT(error(small_network(), {.phases = {}}), Contains("no phase"));
  CHECK_THAT(error(small_network(), {.limit = std::nan("")}), Contains("no helper could fail"));
  CHECK_THAT(input_error_of([] { (void)validate(small_network(), {}); }), Contains("no cases"));

  const Conv2D declined{.n_out = 2, .kernel = 3, .padding = 5000, .dilation = 5000};
  CHECK_THAT(error(network_of({1, 2, 2}, {declined}), {}),
             Contains("layers[0]") && Contains("declined"));

  const Dense dead{.n_out = 5, .activation = Activation::relu, .bias_init = -100};
  CHECK_THAT(error(network_of({4}, {dead}), {.layer_types = {"dense"}}),
             Contains("nearly all zero"));

  auto broken = std::make_shared<DataSet>(random_data(small_network(), 2));
  broken->features.values<double>()[0] = std::nan("");
  CHECK_THAT(error(small_network(), {.batch = broken}), Contains("reference itself gives NaN"));
}

/// The largest error of float32 on `backend` against the float64 reference, with each layer given
/// the same input and upstream gradient.
double rounding_of(const Backend& backend, NetworkConfig config, Index batch_size) {
  config.dtype = DType::float32;
  const auto only = [&](const Layer& /*layer*/) { return std::vector<Candidate>{{&backend}}; };
  Engine narrow(Blueprint(config, {}, only));
  const TestCase test{.phases = {Phase::forward, Phase::backward}, .batch_size = batch_size};
  const auto batch = validation::batch_of(test, narrow.graph());
  (void)validation::draw_weights(narrow, *batch);
  const PlanKey key = PlanKey::to_the_features(batch_size);
  const validation::Recording recording = validation::record(narrow, key, *batch);

  config.dtype = DType::float64;
  validation::Trial trial(test, reference_backend(), config, {});
  validation::replay(*validation::Snapshot(narrow).restore(trial.blueprint()), key, *batch,
                     recording, {}, trial);
  return trial.result().max_relative_error();
}

double rounding_of_random_networks(const Backend& backend, std::uint64_t count, Index batch_size) {
  double largest = 0;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    largest = validation::worse(
        largest, rounding_of(backend, random_network(seed, DType::float32), batch_size));
  }
  return largest;
}

TEST_CASE("float32's limit is above what both sides round by") {
  const double both = rounding_of_random_networks(reference_backend(), 40, 5) +
                      rounding_of_random_networks(cpu_backend(), 40, 5);
  CHECK(both > 1e-7);
  CHECK(both < validation::tolerance_of(DType::float32).limit);
}

TEST_CASE("a bias's gradient that nearly cancels stays within half of float32's limit") {
  const double bound = validation::tolerance_of(DType::float32).limit / 2;
  CHECK(rounding_of(cpu_backend(), random_network(383, DType::float32), 32) < bound);
  CHECK(rounding_of(cpu_backend(), random_network(470, DType::float32), 2) < bound);
  CHECK(validate(random_network(383, DType::float32), {{.batch_size = 2}}).passed());
}

// The table in docs/validation.md. It takes minutes, so it runs only when it is named.
TEST_CASE("measure float32 against float64", "[.rounding]") {
  for (const Backend* backend : {&reference_backend(), &cpu_backend()}) {
    const auto report = [&](std::string_view name, double error) {
      fmt::print("{}, {}: {:.1e}\n", backend->name(), name, error);
      CHECK(error < validation::tolerance_of(DType::float32).limit / 2);
    };
    for (const char* name : {"conv_pool", "conv_batchnorm", "conv_lrn", "fashion_mnist"}) {
      const Config config = example(name);
      report(name, rounding_of(*backend, config.network, config.training.batch_size));
    }
    report("500 random networks, batch 2", rounding_of_random_networks(*backend, 500, 2));
    report("500 random networks, batch 32", rounding_of_random_networks(*backend, 500, 32));
  }
}

}  // namespace
}  // namespace lamina::test
