// What a config may leave to the run or to the data, and what it should not leave out.

#include <lamina/training.hpp>
#include "tests/training/runs.hpp"

namespace lamina::test {
namespace {

std::string cosine_by(std::string_view unit, std::string_view length = "") {
  return fmt::format(
      R"( --set 'network.updater.learning_rate={{"type": "cosine", "initial": 0.01, "unit": "{}"{}{}}}')",
      unit, length.empty() ? "" : R"(, "length": )", length);
}

TEST_CASE_METHOD(Runs, "a schedule with no length is as long as its run") {
  const auto [unit, length] = GENERATE(std::pair("epoch", "4"), std::pair("iteration", "20"));
  train("--out given --set training.epochs=4" + cosine_by(unit, length));
  train("--out run --set training.epochs=4" + cosine_by(unit));
  CHECK(files_in("run")["metrics.jsonl"] == files_in("given")["metrics.jsonl"]);
  CHECK_THAT(train("--out run --resume --set training.epochs=4" + cosine_by(unit)).err,
             Contains("finished already"));

  const std::string longer = " --resume --set training.epochs=6";
  const Files before = files_in("run");
  const Outcome refusal = lamina("train c.json --out run" + longer + cosine_by(unit));
  CHECK(refusal.status == 2);
  CHECK_THAT(refusal.err, Contains("c.json: network.updater.learning_rate.length") &&
                              Contains(fmt::format("{} stays", length)));
  CHECK(files_in("run") == before);

  train("--out run" + longer + cosine_by(unit, length));
  train("--out given" + longer + cosine_by(unit, length));
  CHECK(files_in("run")["model.safetensors"] == files_in("given")["model.safetensors"]);
}

TEST_CASE_METHOD(Runs, "a new run from a model gives its schedule a new length") {
  train("--out first --set training.epochs=2" + cosine_by("epoch"));
  Json config = Json::parse(read_file(*this / "c.json"));
  config["network"] = "first/model.safetensors";
  write("c.json", config.dump());
  train("--out run --set training.epochs=2");
  CHECK(lines_with("iteration", "run/metrics.jsonl").front()["learning_rate"] == Approx(0.005));
}

TEST_CASE_METHOD(Runs, "a stopped run keeps the length that it started with") {
  struct StopInThirdEpoch : TrainingListener {
    void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& step) override {
      stops = step.iteration == 11;
    }
    [[nodiscard]] bool wants_to_stop() const override { return stops; }
    bool stops = false;
  };
  Config config = Config::load(*this / "c.json", {"training.epochs=4"});
  config.network.updater = Adam{CosineSchedule{.unit = Unit::iteration}};
  const auto stop = std::make_shared<StopInThirdEpoch>();
  CHECK(!lamina::train(config, {.out = *this / "run", .listeners = {stop}}).finished);
  CHECK(lamina::train(config, {.out = *this / "run", .resume = true}).finished);
  lamina::train(config, {.out = *this / "unbroken"});
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE("fit gives a schedule its length once, and single steps ask for one") {
  const auto [unit, length] = GENERATE(std::pair(Unit::epoch, 2), std::pair(Unit::iteration, 6));
  NetworkConfig config = network_of({4}, {});
  config.updater = Sgd{CosineSchedule{.unit = unit}};
  CHECK(NetworkConfig::from_json(config.to_json()) == config);
  const DataSet data = random_data(config, 10);
  InMemoryIterator batches(data, {.batch_size = 4});
  MultiLayerNetwork network(config);
  const auto asks = Contains("learning_rate.length");
  CHECK_THAT(input_error_of([&] { network.fit(data); }), asks);
  CHECK_THAT(input_error_of([&] { network.apply_gradients(network.gradients(data).parameters); }),
             asks);
  network.fit(batches, 2);

  config.updater = Sgd{CosineSchedule{.unit = unit, .length = length}};
  MultiLayerNetwork given(config);
  given.fit(batches, 2);
  CHECK(parameters_of(network) == parameters_of(given));

  network = MultiLayerNetwork::from_bytes(network.to_bytes());
  CHECK_THAT(input_error_of([&] { network.fit(batches, 1); }), asks);
  network.set_learning_rate(0.1);
  network.fit(data);
  CHECK(network.iteration() == 7);
}

TEST_CASE_METHOD(Runs, "an array or a table decides an input that is left out") {
  train("--out given");
  Json config = Json::parse(read_file(*this / "c.json"));
  const Json input = config["network"]["input"];
  config["network"].erase("input");
  write("c.json", config.dump());
  train("--out run");
  CHECK(differences("run", "given") == "");
  CHECK(Json::parse(run("summary c.json --json"))["input"] == input);
  CHECK_THAT(input_error_of([&] { MultiLayerNetwork(Config::load(*this / "c.json").network); }),
             Contains("with_input_from_data"));

  write("t.csv", "size,town,y\n1,Bern,a\n2,Chur,b\n3,Sion,a\n4,Bern,b\n");
  write("c.json", R"({"network": {"layers": [{"type": "output", "n_out": 2}]},
                      "data": {"train": {"type": "csv", "path": "t.csv", "label": "y"}}})");
  CHECK(with_input_from_data(Config::load(*this / "c.json")).network.input == Shape{4});
  train(R"(--out table --set 'data.table.ignore=["size"]')");
  CHECK(MultiLayerNetwork::load(*this / "table/model.safetensors").config().input == Shape{3});

  write("c.json", R"({"network": {"layers": [{"type": "output", "n_out": 2}]}})");
  CHECK_THAT(lamina("summary c.json").err, Contains(R"(the key "input" is missing)"));
}

TEST_CASE("training refuses a softmax over one value, and prediction does not") {
  const std::vector<LayerConfig> layers = GENERATE(values<std::vector<LayerConfig>>(
      {{Output{.n_out = 1, .loss = Loss::mse}},
       {Output{.n_out = 1, .activation = Activation::identity}},
       {Dense{.n_out = 1}, LossLayer{}},
       {Dense{.n_out = 1, .activation = Activation::softmax}, Output{.n_out = 2}}}));
  MultiLayerNetwork network(network_of({3}, layers));
  const DataSet data{Tensor({2, 3}), Tensor({2}, DType::int64)};
  InMemoryIterator batches(data);
  CHECK_THAT(input_error_of([&] { network.fit(data); }), Contains("softmax over one value"));
  CHECK_THAT(input_error_of([&] { network.fit(batches); }), Contains("softmax over one value"));
  CHECK(network.output(data.features).shape()[0] == 2);
}

TEST_CASE_METHOD(Runs, "the command line warns of mse with a softmax that was left out") {
  const auto with_head = [&](std::string_view keys) {
    return lamina(fmt::format(
        R"(train c.json --out run --set 'network.layers=[{{"type": "output", "loss": "mse", {}}}]')",
        keys));
  };
  const Outcome alone = with_head(R"("n_out": 1)");
  CHECK(alone.status == 2);
  CHECK_THAT(alone.err, Contains("softmax over one value") && Contains("identity"));
  CHECK(!fs::exists(*this / "run"));
  CHECK_THAT(with_head(R"("n_out": 3)").err, Contains("keeps a softmax"));
  const Outcome meant = with_head(R"("n_out": 3, "activation": "softmax")");
  CHECK(meant.status == 0);
  CHECK_THAT(meant.err, !Contains("warning"));
}

}  // namespace
}  // namespace lamina::test
