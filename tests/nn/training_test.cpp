#include <cmath>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Values = std::vector<double>;

class Recorder final : public TrainingListener {
 public:
  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) override {
    reports.push_back(report);
  }
  void on_epoch_end(const MultiLayerNetwork& /*network*/, Index epoch) override {
    epochs.push_back(epoch);
  }

  template <class T>
  [[nodiscard]] std::vector<T> all(T IterationReport::* field) const {
    std::vector<T> values;
    values.reserve(reports.size());
    for (const IterationReport& report : reports) values.push_back(report.*field);
    return values;
  }

  std::vector<IterationReport> reports;
  std::vector<Index> epochs;
};

/// Large enough that every kind of step is cut into several tasks.
NetworkConfig noisy_network(DType dtype) {
  return NetworkConfig::builder()
      .seed(3)
      .dtype(dtype)
      .input({3, 20, 20})
      .l1(1e-5)
      .l2(1e-4)
      .weight_decay(1e-3)
      .updater(Nesterovs{
          StepSchedule{.unit = Unit::iteration, .initial = 0.01, .decay = 0.5, .step = 2}})
      .layer(Conv2D{.n_out = 20, .kernel = 3, .padding = Padding::same()})
      .layer(BatchNorm{.activation = Activation::relu})
      .layer(Dropout{.rate = 0.2})
      .layer(LRN{})
      .layer(Conv2D{.n_out = 24, .kernel = 3, .activation = Activation::elu})
      .layer(Pool2D{.kernel = 3, .stride = 1})
      .layer(Dense{.n_out = 30})
      .layer(BatchNorm{.activation = Activation::tanh})
      .layer(Dropout{})
      .layer(Output{.n_out = 4})
      .build();
}

/// Its epochs end on a batch of one example.
InMemoryIterator noisy_batches(const NetworkConfig& config) {
  return InMemoryIterator(random_data(config, 17), {.batch_size = 8, .seed = 5});
}

TEST_CASE("training gives the same bits at 1, 2 and 5 threads and in both workspace modes") {
  const NetworkConfig config = noisy_network(GENERATE(DType::float32, DType::float64));
  const auto trained = [&](Index threads, WorkspaceMode mode) {
    MultiLayerNetwork network(
        config, {.helpers = Helpers::cpu, .workspace = {mode, mode}, .threads = threads});
    InMemoryIterator batches = noisy_batches(config);
    network.fit(batches, 2);
    REQUIRE(network.iteration() == 6);
    return parameters_of(network);
  };
  const NamedTensors expected = trained(1, WorkspaceMode::enabled);
  CHECK(expected != parameters_of(MultiLayerNetwork(config)));
  for (const Index threads : {1, 2, 5}) {
    CHECK(trained(threads, WorkspaceMode::enabled) == expected);
    CHECK(trained(threads, WorkspaceMode::none) == expected);
  }
}

TEST_CASE(
    "prediction gives the same bits whether threads share each layer or take parts of their own") {
  const NetworkConfig config = noisy_network(DType::float32);
  const Tensor features = random_data(config, GENERATE(1, 7, 40, 300)).features;
  const auto predicted = [&](Index threads) {
    return MultiLayerNetwork(config, {.helpers = Helpers::cpu, .threads = threads})
        .output(features);
  };
  const Tensor expected = predicted(1);
  for (const Index threads : {2, 5}) CHECK(predicted(threads) == expected);
}

TEST_CASE("any mix of helpers trains as the reference does") {
  const NetworkConfig config = noisy_network(DType::float64);
  const auto trained = [&](const RuntimeConfig& runtime) {
    MultiLayerNetwork network(config, runtime);
    InMemoryIterator batches = noisy_batches(config);
    network.fit(batches);
    NamedTensors tensors = parameters_of(network);
    // Batch norm cancels these, so their gradients are rounding noise.
    tensors.erase("0.bias");
    tensors.erase("6.bias");
    return tensors;
  };
  const NamedTensors expected = trained({.helpers = Helpers::reference});
  for (const std::string_view type : layer_type_names()) {
    INFO(type);
    const RuntimeConfig alone{Helpers::reference, {{std::string(type), Helpers::cpu}}};
    const RuntimeConfig all_others{Helpers::cpu, {{std::string(type), Helpers::reference}}};
    CHECK_THAT(mismatch(trained(alone), expected, 1e-10), Catch::Equals(""));
    CHECK_THAT(mismatch(trained(all_others), expected, 1e-10), Catch::Equals(""));
  }
}

TEST_CASE("a saved or cloned network trains on as the original does") {
  const NetworkConfig config = noisy_network(DType::float32);
  const TempFolder folder;
  InMemoryIterator batches = noisy_batches(config);
  MultiLayerNetwork network(config);
  network.fit(batches);
  network.save(folder / "half.safetensors");
  MultiLayerNetwork loaded = MultiLayerNetwork::load(folder / "half.safetensors");
  MultiLayerNetwork clone = network.clone();
  const NamedTensors half = parameters_of(network);

  network.fit(batches);
  CHECK(parameters_of(clone) == half);
  loaded.fit(batches);
  clone.fit(batches);
  CHECK(parameters_of(loaded) == parameters_of(network));
  CHECK(parameters_of(clone) == parameters_of(network));
}

TEST_CASE("updates follow their formulas") {
  const Helpers helpers = GENERATE(Helpers::reference, Helpers::cpu);
  const double momentum = GENERATE(0.0, 0.8);
  constexpr double weight_decay = 0.1;
  const StepSchedule rate{.unit = Unit::iteration, .initial = 0.2, .decay = 0.5, .step = 1};
  NetworkConfig config = network_of({5}, {BatchNorm{}});
  config.updater = momentum == 0 ? Updater(Sgd{rate}) : Nesterovs{rate, momentum};
  config.defaults = {.bias_init = 0.3, .l2 = 0.01, .weight_decay = weight_decay};
  MultiLayerNetwork network(config, {helpers});
  const DataSet batch = random_data(config, 4);

  std::map<std::string, Values> velocities;
  for (const double now : {0.2, 0.1, 0.05}) {
    const NamedTensors before = parameters_of(network);
    const Gradients gradients = network.gradients(batch);
    CHECK(network.fit(batch) == gradients.score);
    for (const auto& [name, gradient] : gradients.parameters) {
      Values expected = values_of(before.at(name));
      Values& velocity = velocities[name];
      velocity.resize(expected.size());
      const double decay = name == "1.weight" ? weight_decay : 0;
      for (Index i = 0; i < gradient.size(); ++i) {
        velocity[i] = momentum * velocity[i] - now * gradient.at(i);
        expected[i] += momentum * velocity[i] - now * gradient.at(i) - now * decay * expected[i];
      }
      CHECK_THAT(values_of(network.parameter(name)), Catch::Approx(expected).epsilon(1e-12));
    }
  }
}

TEST_CASE("l1 and l2 reach weights, and neither biases nor batch norm") {
  const Helpers helpers = GENERATE(Helpers::reference, Helpers::cpu);
  const auto gradients = [&](double l1, double l2) {
    NetworkConfig config = network_of({2}, {BatchNorm{}, Output{.n_out = 2}});
    config.defaults = {.bias_init = 1, .l1 = l1, .l2 = l2};
    MultiLayerNetwork network(config, {helpers});
    network.set_parameter("1.weight", Tensor({2, 2}, Values{1, -2, 0, 3}));
    return network.gradients(random_data(config, 3));
  };
  const Gradients plain = gradients(0, 0);
  const Gradients penalised = gradients(0.1, 0.01);
  CHECK(penalised.score - plain.score == Approx(0.1 * 6 + 0.01 * 14 / 2));
  const Values extra{0.11, -0.12, 0, 0.13};
  for (const auto& [name, gradient] : plain.parameters) {
    for (Index i = 0; i < gradient.size(); ++i) {
      CHECK(penalised.parameters.at(name).at(i) - gradient.at(i) ==
            Approx(name == "1.weight" ? extra[i] : 0).margin(1e-15));
    }
  }
}

TEST_CASE("listeners see each step, with schedules by epoch or by iteration") {
  const auto [unit, rates] = GENERATE(table<Unit, Values>(
      {{Unit::epoch, {1, 1, 1, 1, 0.5, 0.5}}, {Unit::iteration, {1, 1, 0.5, 0.5, 0.25, 0.25}}}));
  NetworkConfig config = network_of({2}, {});
  config.updater = Sgd{StepSchedule{.unit = unit, .initial = 1, .decay = 0.5, .step = 2}};
  MultiLayerNetwork network(config);
  const auto recorder = std::make_shared<Recorder>();
  network.add_listener(recorder);
  InMemoryIterator batches(random_data(config, 5), {.batch_size = 3});
  network.fit(batches, 2);
  network.fit(batches);
  CHECK(recorder->all(&IterationReport::learning_rate) == rates);
  CHECK(recorder->all(&IterationReport::iteration) == std::vector<Index>{0, 1, 2, 3, 4, 5});
  CHECK(recorder->all(&IterationReport::epoch) == std::vector<Index>{0, 0, 1, 1, 2, 2});
  CHECK(recorder->all(&IterationReport::examples) == std::vector<Index>{3, 2, 3, 2, 3, 2});
  CHECK(recorder->epochs == std::vector<Index>{0, 1, 2});
}

TEST_CASE("a score that is not finite names the iteration and changes nothing") {
  const NetworkConfig config = network_of({4}, {BatchNorm{}});
  MultiLayerNetwork network(config);
  DataSet batch = random_data(config, 3);
  network.fit(batch);
  const NamedTensors before = parameters_of(network);
  batch.features.values<double>()[5] = std::nan("");
  CHECK_THROWS_AS(network.fit(batch), DivergenceError);
  CHECK_THROWS_WITH(network.fit(batch), Contains("iteration 1") && Contains("NaN"));
  CHECK(parameters_of(network) == before);
}

/// The four cases of exclusive or, made on the fly.
class ExclusiveOr final : public DataSetIterator {
 public:
  void reset(Index /*epoch*/) override { done_ = false; }
  bool next(DataSet& batch) override {
    batch = {Tensor({4, 2}, std::vector<float>{0, 0, 0, 1, 1, 0, 1, 1}),
             Tensor({4}, std::vector<Index>{0, 1, 1, 0})};
    return !std::exchange(done_, true);
  }

 private:
  bool done_ = false;
};

TEST_CASE("a network learns from a user's own iterator") {
  NetworkConfig config = network_of(
      {2}, {Dense{.n_out = 8, .activation = Activation::tanh}, Output{.n_out = 2}}, DType::float32);
  config.updater = Nesterovs{.learning_rate = 0.1};
  MultiLayerNetwork network(config);
  ExclusiveOr data;
  network.fit(data, 300);
  CHECK(network.evaluate(data).accuracy() == 1);
  CHECK(network.evaluate(data).score() < 0.01);
}

}  // namespace
}  // namespace lamina::test
