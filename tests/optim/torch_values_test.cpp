// Updaters, schedules, clipping and losses, against what record_torch_training.py got from PyTorch.

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Values = std::vector<double>;

TEST_CASE("training follows PyTorch's optimisers, schedulers and losses") {
  const Helpers helpers = GENERATE(Helpers::reference, Helpers::cpu);
  const Json recorded = read_json(source_path("tests/fixtures/torch_training.json"));
  const Json& start = recorded["start"];
  const DataSet batch{Tensor({4, 2}, start["features"].get<Values>()),
                      Tensor({4}, start["labels"].get<std::vector<Index>>())};
  REQUIRE(recorded["cases"].size() >= 14);
  for (const auto& item : recorded["cases"].items()) {
    INFO(item.key());
    const Json& expected = item.value();
    const Config config = Config::from_json(dump_json({{"network", expected["network"]}}));
    // Through a round trip, so that a setting that is not written fails too.
    MultiLayerNetwork network(Config::from_json(config.to_json()).network, {helpers});
    network.set_parameter("0.weight", Tensor({3, 2}, start["weight"].get<Values>()));
    for (const double score : expected["scores"].get<Values>()) {
      CHECK(network.fit(batch) == Approx(score).epsilon(1e-12));
    }
    CHECK_THAT(values_of(network.parameter("0.weight")),
               Catch::Approx(expected["weight"].get<Values>()).epsilon(1e-12));
  }
}

TEST_CASE("Adam goes on from a saved model as if it had not stopped") {
  NetworkConfig config = network_of({5}, {Dense{.n_out = 4}});
  config.updater = Adam{.learning_rate = CosineSchedule{
                            .unit = Unit::iteration, .length = 9, .warmup_iterations = 3}};
  const DataSet batch = random_data(config, 6);
  MultiLayerNetwork network(config);
  network.fit(batch);
  const TempFolder folder;
  network.save(folder / "m.safetensors");
  MultiLayerNetwork loaded = MultiLayerNetwork::load(folder / "m.safetensors");
  network.fit(batch);
  loaded.fit(batch);
  CHECK(parameters_of(loaded) == parameters_of(network));
}

}  // namespace
}  // namespace lamina::test
