// `training.members`: several networks in one run and one model.

#include <set>
#include <string>
#include <vector>

#include "nn/model/ensemble.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

class Members : public Job {
 public:
  Members() {
    Random random(1);
    write("t.csv", table_of("a,b,kind,amount", 60, [&](Index row) {
            const double a = random.normal();
            return fmt::format("{},{},k{},{}", a + static_cast<double>(row % 3), random.normal(),
                               row % 3, 50 + a);
          }));
    write("c.json", R"({
      "network": {"updater": {"type": "adam", "learning_rate": {"type": "cosine", "initial": 0.1}},
                  "layers": [{"type": "dense", "n_out": 6, "activation": "swish"},
                             {"type": "dropout", "rate": 0.1},
                             {"type": "concat", "inputs": ["input", "1"]},
                             {"type": "output", "n_out": 3}]},
      "data": {"train": {"type": "csv", "path": "t.csv", "label": "kind"},
               "validation": {"type": "split", "fraction": 0.25},
               "table": {"inputs": "rich"}},
      "training": {"epochs": 6, "batch_size": 16, "members": 4, "early_stopping": {"patience": 2}},
      "runtime": {"threads": 1, "helpers": "cpu"}})");
  }

  [[nodiscard]] Config with(const Overrides& overrides = {}) const {
    return Config::load(*this / "c.json", overrides);
  }

  const Overrides regression{
      "data.train.label=amount",
      R"(network.layers[3]={"type": "output", "n_out": 1, "activation": "identity", "loss": "mse"})"};
};

struct StopAt final : TrainingListener {
  explicit StopAt(Index iteration) : last(iteration) {}
  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& step) override {
    has_enough = step.iteration >= last;
  }
  [[nodiscard]] bool wants_to_stop() const override { return has_enough; }

  Index last;
  bool has_enough = false;
};

TEST_CASE_METHOD(Members, "the model is the mean of its members") {
  const MultiLayerNetwork model = trained(with(regression));
  const std::vector<MultiLayerNetwork> members = split_into_members(model);
  REQUIRE(members.size() == 4);
  const Tensor features =
      Random(2).normal_tensor(model.config().input.batched(1), DType::float32, 0, 1);
  std::set<double> outputs;
  double mean = 0;
  for (const MultiLayerNetwork& member : members)
    mean += *outputs.insert(member.output(features).at(0)).first / 4;
  CHECK(outputs.size() == 4);
  CHECK(model.output(features).at(0) == Approx(mean).margin(1e-5));
  CHECK((read_file(*this / "run/best.safetensors") == read_file(*this / "run/model.safetensors")));
}

TEST_CASE_METHOD(Members, "each row is judged by the member that held it out, at its best epoch") {
  const TrainResult result = train(with(), {.out = *this / "run"});
  std::vector<Json> lines = validations();
  const Json last = lines.back();
  lines.pop_back();
  CHECK_FALSE(last.contains("member"));
  CHECK(last["examples"] == 60);
  std::vector<double> least(4, 1e9);
  for (const Json& line : lines) {
    CHECK(line["examples"] == 15);
    double& best = least.at(line["member"].get<std::size_t>());
    best = std::min(best, line["evaluation_score"].get<double>());
  }
  const double mean = (least[0] + least[1] + least[2] + least[3]) / 4;
  CHECK(last["evaluation_score"].get<double>() == Approx(mean).epsilon(1e-5));
  CHECK_THAT(result.to_text(), Contains("the mean of 4 members"));
  CHECK_THAT(report(), Contains("held it out") && Contains("shuffled"));

  const auto model = MultiLayerNetwork::load(result.model);
  CHECK(evaluate(model, with().data).score() == Approx(mean).epsilon(1e-5));
  CHECK(score(model, read_file(*this / "t.csv")).score() < 0.95 * mean);
}

TEST_CASE_METHOD(Members, "a run that stops at any step resumes to the same bits") {
  const int variant = GENERATE(0, 1, 2);
  Config config = with(variant == 1 ? Overrides{R"(training.weight_average={"decay": 0.5})",
                                                "training.checkpoint_every=7"}
                                    : Overrides{});
  if (variant == 2) {
    config.training.early_stopping.reset();
    config.data.validation.reset();
  }
  const TrainResult unbroken = train(config, {.out = *this / "unbroken"});
  TrainResult result;
  for (Index step = 0; !result.finished; step += 2) {
    REQUIRE(step < 200);
    result = train(
        config,
        {.out = *this / "run", .resume = true, .listeners = {std::make_shared<StopAt>(step)}});
    CHECK(MultiLayerNetwork::load(result.model).has_finite_parameters());
  }
  for (const std::string name : {"model.safetensors", "metrics.jsonl", "checkpoint.safetensors"}) {
    CHECK((read_file(*this / ("run/" + name)) == read_file(*this / ("unbroken/" + name))));
  }
  CHECK(train(config, {.out = *this / "run", .resume = true}).iterations == unbroken.iterations);
  Config longer = config;
  ++longer.training.epochs;
  CHECK_THAT(input_error_of([&] { train(longer, {.out = *this / "run", .resume = true}); }),
             Contains("training.epochs"));
}

TEST_CASE_METHOD(Members, "a run that stops in its first member is judged on that one's rows") {
  const TrainResult result =
      train(with(), {.out = *this / "run", .listeners = {std::make_shared<StopAt>(4)}});
  const Evaluation evaluation = evaluate(MultiLayerNetwork::load(result.model), with().data);
  CHECK(evaluation.score() == Approx(validations().at(0)["evaluation_score"].get<double>()));
}

TEST_CASE_METHOD(Members, "members that share their validation data are judged together") {
  const Config config =
      with({R"(data.validation={"type": "csv", "path": "t.csv", "label": "kind"})"});
  const MultiLayerNetwork model = trained(config);
  CHECK(validations().back()["evaluation_score"].get<double>() ==
        Approx(evaluate(model, config.data).score()));
}

TEST_CASE_METHOD(Members, "an ensemble's file gives each member its own weights") {
  const MultiLayerNetwork first = trained(with());
  first.save(*this / "first.safetensors");
  const MultiLayerNetwork second =
      trained(with({"training.weights=first.safetensors", "network.updater.learning_rate=0"}));
  for (const std::string& name : first.parameter_names()) {
    CHECK(std::ranges::equal(first.parameter(name).bytes(), second.parameter(name).bytes()));
  }
}

TEST_CASE_METHOD(Members, "an ensemble keeps the threshold of all its held-out rows") {
  write("t.csv", table_of("a,kind", 120, [](Index row) {
          return fmt::format("{},{}", row % 17 + (row % 6 == 0 ? 6 : 0),
                             row % 6 == 0 ? "yes" : "no");
        }));
  const MultiLayerNetwork model =
      trained(with({"network.layers[3].n_out=2", "training.threshold_by=f1"}));
  REQUIRE(model.preprocessing().thresholds.size() == 1);
  CHECK(model.preprocessing().thresholds[0] == validations().back()["threshold"].get<double>());
  CHECK(model.preprocessing().thresholds[0] != 0.5);
}

TEST_CASE_METHOD(Members, "networks that cannot be joined are refused before they train") {
  const std::string change = GENERATE(R"(network.layers[3]={"type": "loss"})",
                                      R"(network.frozen_through="0")", R"(training.unfreeze={})");
  CHECK_THAT(input_error_of([&] { (void)trained(with({change})); }),
             Contains("training.members") && Contains("set it to 1"));
}

}  // namespace
}  // namespace lamina::test
