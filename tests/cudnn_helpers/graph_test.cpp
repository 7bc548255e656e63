// Training steps as CUDA graphs, through the stand-in.

#include <cuda_runtime_api.h>

#include <future>
#include <limits>

#include <catch2/catch.hpp>

#include "cpu_helpers/cpu_backend.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "tests/cudnn_helpers/probes.hpp"
#include "tests/cudnn_helpers/support.hpp"
#include "tests/support/random_networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using stand_in::ledger;

/// One network twice: with graphs, and on the ordinary path.
class Twins {
 public:
  explicit Twins(const NetworkConfig& config, Precision precision = Precision::full)
      : graphed(make_engine(config, stand_in_backend({}, precision), {.precision = precision})),
        ordinary(make_engine(config, stand_in_backend({.graph = false}, precision),
                             {.precision = precision})) {}

  [[nodiscard]] DataSet next_batch(Index examples) {
    return random_data(graphed->graph().config(), examples, ++batches_);
  }

  /// The graphed steps follow each other directly, so that each overlaps the one before.
  void train(const std::vector<DataSet>& batches) const {
    const std::vector<double> scores = scores_of(*graphed, batches);
    CHECK(scores == scores_of(*ordinary, batches));
    expect_same_state();
  }

  void train_on_sizes(const std::vector<Index>& sizes) {
    std::vector<DataSet> batches;
    batches.reserve(sizes.size());
    for (const Index size : sizes) batches.push_back(next_batch(size));
    train(batches);
  }

  /// All that a model file would hold.
  void expect_same_state() const {
    CHECK_THAT(mismatch(tensors_of(*graphed), tensors_of(*ordinary), 0.0), Catch::Equals(""));
    CHECK(graphed->progress().iteration == ordinary->progress().iteration);
    CHECK((graphed->progress().loss_scale == ordinary->progress().loss_scale));
  }

  std::unique_ptr<TestEngine> graphed;
  std::unique_ptr<TestEngine> ordinary;

 private:
  static std::vector<double> scores_of(TestEngine& engine, const std::vector<DataSet>& batches) {
    std::vector<double> scores;
    scores.reserve(batches.size());
    for (const DataSet& batch : batches) scores.push_back(engine.train(batch).score);
    return scores;
  }

  std::uint64_t batches_ = 0;
};

template <class Action>
long launches_in(const Action& action) {
  const long before = ledger().graph_launches;
  action();
  return ledger().graph_launches - before;
}

TEST_CASE("graphs give the ordinary path's bits, with a graph for each batch size") {
  NetworkConfig config = every_layer(GENERATE(DType::float32, DType::float64));
  const CosineSchedule cosine{
      .unit = Unit::iteration, .initial = 0.05, .length = 9, .warmup_iterations = 3};
  config.updater = GENERATE_COPY(
      as<Updater>{}, Nesterovs{cosine}, Sgd{.learning_rate = cosine, .clip_norm = 100},
      Adam{.learning_rate = cosine, .clip_norm = 0.1}, RmsProp{.clip_value = 0.02});
  Twins twins(config);
  const long captures = ledger().captures;
  CHECK(launches_in([&] { twins.train_on_sizes({4, 4, 4, 3, 4, 4, 3, 4, 3}); }) == 7);
  CHECK(ledger().captures - captures == 2);
}

TEST_CASE("a graph keeps to frozen layers and learning-rate factors") {
  NetworkConfig config = every_layer(DType::float32);
  config.frozen_through = "1";
  config.layers[5].wiring.learning_rate_factor = 0.1;
  CHECK(launches_in([&] { Twins(config).train_on_sizes({4, 4, 4}); }) == 2);
}

TEST_CASE("graphs of random networks give the ordinary path's bits") {
  const auto draw = GENERATE(&random_network, &random_block_network);
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const NetworkConfig config = draw(seed, DType::float32);
    INFO(config.to_json());
    const Index batch = seed % 4 == 0 ? 1 : 2;
    CHECK(launches_in([&] { Twins(config).train_on_sizes({batch, batch, batch}); }) == 2);
  }
}

TEST_CASE("a graph takes bytes as features, for several layers that read them") {
  Twins twins(NetworkConfig::builder()
                  .input({3})
                  .layer(Dense{.n_out = 3}, {"branch"})
                  .layer(Concat{}, {.inputs = {"input", "branch", "input"}})
                  .layer(Output{.n_out = 2})
                  .build());
  const auto batch = [](std::uint8_t value) {
    return DataSet{Tensor({1, 3}, std::vector<std::uint8_t>{value, 7, 255}),
                   Tensor({1}, DType::int64)};
  };
  CHECK(launches_in([&] { twins.train({batch(1), batch(90), batch(200)}); }) == 2);

  // Each type of features has a graph of its own.
  const long captures = ledger().captures;
  twins.train({twins.next_batch(1), batch(3), twins.next_batch(1), batch(4)});
  CHECK(ledger().captures == captures + 1);
}

TEST_CASE("graphs give the ordinary path's bits in half precision") {
  NetworkConfig config = every_layer(DType::float32);
  config.updater = GENERATE(as<Updater>{}, Nesterovs{}, Adam{.clip_norm = 0.1});
  Twins twins(config, GENERATE(Precision::bfloat16, Precision::float16));
  for (TestEngine* engine : {twins.graphed.get(), twins.ordinary.get()}) {
    engine->progress().loss_scale = {.value = 256, .clean_steps = LossScale::growth_interval - 3};
  }
  const NamedTensors start = tensors_of(*twins.graphed);
  CHECK(launches_in([&] { twins.train_on_sizes({4, 4, 4, 4, 4}); }) == 4);
  CHECK(twins.graphed->progress().loss_scale.skipped_steps == 0);
  CHECK((tensors_of(*twins.graphed).at("0.weight") != start.at("0.weight")));
}

TEST_CASE("a graph reports float16's score unscaled, and takes the reference's steps") {
  const NetworkConfig config = network_of(
      {2, 5, 5}, {Conv2D{.n_out = 4, .kernel = 3, .activation = Activation::tanh, .l2 = 0.5}},
      DType::float32);
  Twins twins(config, Precision::float16);
  twins.graphed->progress().loss_scale.value = 1024;
  const auto reference = make_engine(config, reference_backend());
  for (int step = 0; step < 3; ++step) {
    const DataSet batch = twins.next_batch(4);
    CHECK(twins.graphed->train(batch).score ==
          Approx(reference->train(batch).score).epsilon(0x1p-9));
  }
  CHECK(twins.graphed->solver.captures_step(4));
  CHECK_THAT(mismatch(tensors_of(*twins.graphed), tensors_of(*reference), 0x1p-8),
             Catch::Equals(""));
}

TEST_CASE("no graph is captured until float16 has taken a step that it did not skip") {
  Twins twins(every_layer(DType::float32), Precision::float16);
  twins.graphed->progress().loss_scale.value = LossScale::ceiling;
  twins.ordinary->progress().loss_scale.value = LossScale::ceiling;
  CHECK(launches_in([&] { twins.train_on_sizes({4, 4}); }) == 0);
  CHECK(launches_in([&] { twins.train_on_sizes(std::vector<Index>(12, 4)); }) > 0);
}

TEST_CASE("a graph whose float16 gradients overflow changes nothing but the loss scale") {
  Twins twins(every_layer(DType::float32), Precision::float16);
  const auto set_scale = [&](double value) {
    twins.graphed->progress().loss_scale.value = value;
    twins.ordinary->progress().loss_scale.value = value;
  };
  set_scale(256);
  twins.train_on_sizes({4, 4});
  const NamedTensors before = tensors_of(*twins.graphed);
  set_scale(LossScale::ceiling);
  CHECK(launches_in([&] { twins.train_on_sizes({4, 4}); }) == 2);
  CHECK((tensors_of(*twins.graphed) == before));
  CHECK(twins.graphed->progress().loss_scale.skipped_steps == 2);
  CHECK(twins.graphed->loss_scale() == LossScale::ceiling / 4);
  set_scale(256);
  twins.train_on_sizes({4});
  CHECK((tensors_of(*twins.graphed) != before));
}

TEST_CASE("a step is one launch that allocates nothing, and returns before it has finished") {
  (void)stand_in_backend();  // the GPU has memory of its own
  const std::size_t in_use = ledger().bytes_in_use;
  {
    NetworkConfig config = every_layer();
    const bool clips = GENERATE(false, true);
    if (clips) config.updater = Nesterovs{.clip_norm = 1};
    Twins twins(config);
    twins.train_on_sizes({4, 4});
    const stand_in::Ledger before = ledger();
    twins.graphed->train(twins.next_batch(4));
    CHECK(ledger().graph_launches == before.graph_launches + 1);
    CHECK(ledger().plain_calls == before.plain_calls);
    CHECK(ledger().allocations == before.allocations);
    // What is left is the update, and also backward unless the host needs the norm.
    CHECK(ledger().work_in_flight > 0);
    CHECK((ledger().work_in_flight > std::ssize(config.layers)) == !clips);
  }
  CHECK(ledger().work_in_flight == 0);
  CHECK(ledger().bytes_in_use == in_use);
}

TEST_CASE("whatever follows a step sees it finished") {
  Twins twins(every_layer());
  twins.train_on_sizes({4, 4});
  const DataSet batch = twins.next_batch(4);
  const auto after_a_step = [&](const auto& action) {
    const auto result_of = [&](TestEngine& engine) {
      engine.train(batch);
      return action(engine);
    };
    const auto graphed = result_of(*twins.graphed);
    CHECK((graphed == result_of(*twins.ordinary)));
  };
  after_a_step([&](TestEngine& engine) { return engine.infer({batch}); });
  after_a_step([](TestEngine& engine) { return engine.parameters().penalty(); });
  after_a_step([&](TestEngine& engine) { return trace(engine, batch); });
  after_a_step([](TestEngine& engine) {
    const Parameters::Entry& weight = engine.parameters().at("0.weight");
    engine.parameters().set_value(weight, Tensor(weight.spec->shape));
    return tensors_of(engine);
  });
  twins.train_on_sizes({4, 4, 4});
}

TEST_CASE("a graph whose score is not finite throws, and changes nothing") {
  NetworkConfig config = every_layer();
  config.updater = GENERATE(as<Updater>{}, Nesterovs{}, Adam{.clip_norm = 1});
  Twins twins(config);
  twins.train_on_sizes({4, 4});
  DataSet spoiled = twins.next_batch(4);
  spoiled.features.values<double>()[5] = std::numeric_limits<double>::quiet_NaN();
  CHECK(launches_in([&] {
          CHECK_THROWS_MATCHES(twins.graphed->train(spoiled), DivergenceError,
                               Catch::Predicate<DivergenceError>([](const Error& error) {
                                 return std::string_view(error.what())
                                     .starts_with("the score is not finite (nan) at iteration 2");
                               }));
        }) == 1);
  twins.expect_same_state();
  twins.train_on_sizes({4, 4});
}

TEST_CASE("a graph whose norm alone is not finite throws, and changes nothing") {
  NetworkConfig config = network_of({2}, {});
  config.updater = Adam{.clip_norm = 1};
  Twins twins(config);
  twins.train_on_sizes({3, 3});
  const DataSet vast{Tensor({3, 2}, std::vector(6, 1e200)),
                     Tensor({3}, std::vector<Index>{0, 1, 2})};
  CHECK(launches_in([&] {
          CHECK_THROWS_WITH(twins.graphed->train(vast), Contains("norm is not finite"));
        }) == 1);
  twins.expect_same_state();
  twins.train_on_sizes({3});
}

TEST_CASE("a graph is captured anew when the arena has moved") {
  Twins twins(every_layer());
  CHECK(launches_in([&] { twins.train_on_sizes({2, 2, 9, 2, 2, 9}); }) == 3);
  (void)trace(*twins.graphed, twins.next_batch(20));
  CHECK(launches_in([&] { twins.train_on_sizes({2, 2}); }) == 1);

  {
    const ScopedControls small({.capacity = ledger().bytes_in_use});
    CHECK_THROWS_WITH(twins.graphed->train(twins.next_batch(200)), Contains("out of GPU memory"));
  }
  CHECK(launches_in([&] { twins.train_on_sizes({2, 2}); }) == 1);
}

TEST_CASE("only the latest batch sizes keep their graphs") {
  Twins twins(network_of({3}, {}));
  twins.train_on_sizes({9, 9, 8, 8, 7, 7, 6, 6, 9, 5, 5});
  CHECK(twins.graphed->solver.captures_step(9));
  CHECK(!twins.graphed->solver.captures_step(8));
}

TEST_CASE("the ordinary path runs where a graph cannot") {
  const NetworkConfig config = every_layer();
  const Backend& gpu = stand_in_backend({.graph = true});
  const auto launches_of = [&](TestEngine& engine, Probe* probe = nullptr) {
    return launches_in([&] {
      for (int step = 0; step < 3; ++step) engine.train(random_data(config, 2), probe);
    });
  };
  CHECK(launches_of(*make_engine(config, gpu)) == 2);
  CHECK(launches_of(*make_engine(config, stand_in_backend({.graph = false}))) == 0);
  CHECK(launches_of(*make_engine(config, gpu, {.workspace = {WorkspaceMode::none}})) == 0);

  Probe probe;
  CHECK(launches_of(*make_engine(config, gpu), &probe) == 0);

  TestEngine mixed(Blueprint(config, {}, [&](const Layer& layer) {
    return std::vector<Candidate>{{layer.index == 2 ? &cpu_backend() : &gpu}};
  }));
  CHECK(launches_of(mixed) == 0);
}

TEST_CASE("a capture that fails gives the remedy, and leaves the network sound") {
  Twins twins(every_layer());
  twins.train_on_sizes({4});
  {
    const ScopedControls failing({.spoils_captures = true});
    CHECK_THROWS_WITH(twins.graphed->train(twins.next_batch(4)),
                      Contains("cannot be captured") && Contains("runtime.cudnn.graph to false"));
  }
  CHECK(launches_in([&] { twins.train_on_sizes({4, 4}); }) == 2);
}

TEST_CASE("the score is right even if the wait for a graph's event returns early") {
  const ScopedControls early({.ignores_events_in_graphs = true});
  CHECK(launches_in([] { Twins(every_layer()).train_on_sizes({4, 4, 4}); }) == 2);
}

TEST_CASE("networks on several threads capture and train at once, whichever GPU is current") {
  const NetworkConfig config = every_layer(DType::float32);
  const auto trained = [&](bool graph, int gpu) {
    cudaSetDevice(gpu);
    const auto engine = make_engine(config, stand_in_backend({.graph = graph}));
    for (const Index batch : {3, 3, 2, 2, 3}) engine->train(random_data(config, batch));
    return tensors_of(*engine);
  };
  const NamedTensors expected = trained(false, 0);
  auto first = std::async(std::launch::async, trained, true, 0);
  auto second = std::async(std::launch::async, trained, true, 1);
  CHECK((first.get() == expected));
  CHECK((second.get() == expected));
}

TEST_CASE("the probes of graphs hold on the stand-in, and notice a path with no graph") {
  const auto ordinary = [](const CudnnOptions& /*options*/, Storage storage) -> const Backend& {
    return stand_in_backend({.graph = false}, storage);
  };
  CHECK_THAT(failures(compare_graphs(stand_in_backend)), Catch::Equals(std::vector<std::string>{}));
  const std::vector<Finding> findings = compare_graphs(ordinary);
  CHECK(failures(findings).size() == findings.size());
}

}  // namespace
}  // namespace lamina::test
