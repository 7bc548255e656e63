// Reduce-on-plateau and the moving average of the weights, alone and in a run.

#include <cmath>

#include <lamina/training.hpp>
#include "tests/training/runs.hpp"

namespace lamina::test {
namespace {

TEST_CASE("the plateau schedule waits for its patience, and keeps to its floor") {
  PlateauSchedule plateau({.factor = 0.5, .patience = 2, .min_delta = 0.1, .min_factor = 0.2});
  std::vector<double> factors;
  for (const double loss : {5.0, 4.0, 3.96, 3.88, 4.0, std::nan(""), 4.0, 4.0, 4.0, 4.0, 1.0}) {
    factors.push_back(plateau.update(loss));
  }
  CHECK(factors == std::vector{1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.25, 0.25, 0.2, 0.2});
  CHECK_THAT(input_error_of([] { PlateauSchedule({.patience = 0}); }), Contains("patience"));
}

TEST_CASE("the average of the weights follows its formula, running statistics included") {
  const NetworkConfig config = network_of({4}, {Dense{.n_out = 5}, BatchNorm{}});
  MultiLayerNetwork network(config, {Helpers::cpu});
  WeightAverage average(network, {.decay = 0.3});
  NamedTensors expected = parameters_of(network);
  for (const double kept : {1 / 10.0, 2 / 11.0, 3 / 12.0, 0.3, 0.3}) {
    network.fit(random_data(config, 6));
    average.update(network);
    for (auto& [name, tensor] : expected) {
      const Tensor now = network.parameter(name);
      for (Index i = 0; i < now.size(); ++i) {
        tensor.values<double>()[i] = kept * tensor.at(i) + (1 - kept) * now.at(i);
      }
    }
  }
  CHECK(mismatch(parameters_of(average.network()), expected, 1e-12) == "");
  CHECK_THAT(input_error_of([&] { WeightAverage(network, {.decay = 1}); }), Contains("decay"));
}

TEST_CASE_METHOD(Runs, "both keys survive the round trip, and are in the schema") {
  const Config config = Config::load(
      *this / "c.json",
      {"training.weight_average.decay=0.5", "training.reduce_on_plateau.min_factor=0.25"});
  const TrainingConfig again = Config::from_json(config.to_json()).training;
  CHECK(again.weight_average.value().decay == 0.5);
  CHECK(again.reduce_on_plateau.value().min_factor == 0.25);
  const Json keys = Json::parse(Config::schema())["properties"]["training"]["properties"];
  CHECK(keys["weight_average"]["properties"]["decay"]["default"] == 0.999);
  CHECK(keys["reduce_on_plateau"]["properties"]["patience"]["default"] == 2);
}

TEST_CASE_METHOD(Runs, "a run with both gives what a loop of one's own does") {
  const Config config = Config::load(
      *this / "c.json", {"training.weight_average.decay=0.5", "training.epochs=4",
                         R"(training.reduce_on_plateau={"patience": 1, "min_delta": 100})"});
  const TrainResult result = lamina::train(config, {.out = *this / "run"});

  MultiLayerNetwork network(config.network, config.runtime);
  const DataIterators data = open_data_sets(network, config);
  WeightAverage average(network, config.training.weight_average.value());
  PlateauSchedule plateau(config.training.reduce_on_plateau.value());
  NamedTensors at_best_epoch;
  for (Index epoch = 0; epoch < 4; ++epoch) {
    data.train->reset(epoch);
    for (DataSet batch; data.train->next(batch); average.update(network)) network.fit(batch);
    network.end_epoch();
    const double score = average.network().evaluate(*data.validation).score();
    CHECK(lines_with("evaluation", "run/metrics.jsonl").at(epoch)["evaluation_score"] == score);
    network.set_learning_rate_factor(plateau.update(score));
    if (epoch == result.best.value().epoch) at_best_epoch = parameters_of(average.network());
  }
  const auto saved = [](const fs::path& file) {
    return parameters_of(MultiLayerNetwork::load(file));
  };
  CHECK((saved(result.model) == parameters_of(average.network())));
  CHECK((saved(result.best_model) == at_best_epoch));
  CHECK((saved(*this / "run/checkpoint.safetensors") == parameters_of(network)));
  CHECK(MultiLayerNetwork::load(result.model).iteration() == 20);
  // The config's schedule has taken four steps by then, and the plateau two.
  CHECK(lines_with("iteration", "run/metrics.jsonl").back()["learning_rate"].get<double>() ==
        Approx(0.05 * std::pow(0.9, 4) * 0.25));

  CHECK_THAT(lamina("train c.json --out run --resume").err,
             Contains("training.weight_average was") && Contains("training.reduce_on_plateau was"));
  CHECK_THAT(lamina("train c.json --out new --set training.reduce_on_plateau={} --set "
                    R"('data={"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"}}')")
                 .err,
             Contains("c.json: training.reduce_on_plateau") && Contains("data.validation"));
}

// The fixture was stopped inside its third epoch, after twelve iterations and one reduction.
TEST_CASE_METHOD(Runs, "a checkpoint of version 2 resumes with its average and its plateau") {
  write("run/checkpoint.safetensors",
        read_file(source_path("tests/fixtures/checkpoint_v2.safetensors")));
  const std::string options =
      R"( --set 'training.reduce_on_plateau={"patience": 1, "min_delta": 100}')"
      " --set training.weight_average.decay=0.9 --set training.epochs=3";
  CHECK_THAT(train("--out run --resume" + options).err, Contains("resuming after 12 iterations"));
  train("--out unbroken" + options);
  // Another processor made the fixture, and may round otherwise.
  CHECK(mismatch(parameters_of(MultiLayerNetwork::load(*this / "run/model.safetensors")),
                 parameters_of(MultiLayerNetwork::load(*this / "unbroken/model.safetensors")),
                 1e-4) == "");
}

}  // namespace
}  // namespace lamina::test
