// `best_by`, `threshold_by` and balanced class weights, on a table with a rare class.

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include <lamina/array_files.hpp>
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

/// Of each file's 300 rows, 30 are "fraud", which has the id 0. Its x tends to be higher.
class RareClass : public Job {
 public:
  RareClass() {
    Random random(1);
    for (const char* name : {"train.csv", "val.csv"}) {
      write(name, table_of("x,y,kind", 300, [&](Index row) {
              const double x = random.uniform() + (row % 10 == 0 ? 0.5 : 0);
              return fmt::format("{},{},{}", x, random.uniform(), row % 10 == 0 ? "fraud" : "ok");
            }));
    }
    write("c.json", R"({
      "network": {"updater": {"type": "adam", "learning_rate": 0.05},
                  "layers": [{"type": "dense", "n_out": 4, "activation": "tanh"},
                             {"type": "output", "n_out": 2}]},
      "data": {"train": {"type": "csv", "path": "train.csv", "label": "kind"},
               "validation": {"type": "csv", "path": "val.csv", "label": "kind"}},
      "training": {"epochs": 5}, "runtime": {"threads": 1, "helpers": "cpu"}})");
  }

  [[nodiscard]] Config with(const Overrides& overrides) const {
    return Config::load(*this / "c.json", overrides);
  }
  [[nodiscard]] std::string error_with(const Overrides& overrides) const {
    return input_error_of([&] { (void)trained(with(overrides)); });
  }

  const std::string one_sigmoid =
      R"(network.layers[1]={"type": "output", "n_out": 1, "loss": "binary_cross_entropy"})";
};

TEST_CASE_METHOD(RareClass, "a run without the keys keeps its metrics, and says what they hide") {
  const TrainResult result = train(with({"training.epochs=1"}), {.out = *this / "run"});
  const Json line = validations().at(0);
  std::string keys;
  for (const auto& item : line.items()) keys += item.key() + " ";
  CHECK(keys == "evaluation epoch iterations examples accuracy evaluation_score ");
  CHECK_THAT(result.to_text(), Contains("validation average precision of \"fraud\": ") &&
                                   Contains("against 0.9000 for a constant guess"));
  const std::string html = report();
  CHECK(html.find("average precision of &quot;fraud&quot;") < html.find("accuracy"));
  CHECK_THAT(html, Contains("ROC curve") && Contains("Precision-recall curve") &&
                       Contains("Calibration curve") && Contains("class='mark'"));
}

TEST_CASE_METHOD(RareClass, "best_by picks the epoch by the figure that the journal shows") {
  const auto [measure, key, sign] = GENERATE(
      table<std::string, std::string, double>({{"roc_auc", "roc_auc", 1},
                                               {"average_precision", "rare_average_precision", 1},
                                               {"balanced_accuracy", "balanced_accuracy", 1},
                                               {"f1", "f1", 1},
                                               {"log_loss", "log_loss", -1}}));
  const Config config = with({"training.best_by=" + measure});
  const Json result = Json::parse(train(config, {.out = *this / "run"}).to_json());
  const double best = result.at("best").at(key);
  for (const Json& line : validations()) CHECK(sign * line.at(key).get<double>() <= sign * best);
  const auto model = MultiLayerNetwork::load(*this / "run/best.safetensors", config.runtime);
  CHECK(Json::parse(evaluate(model, config.data).to_json()).at(key) == best);
  CHECK(Json::parse(train(config, {.out = *this / "run", .resume = true}).to_json()) == result);
}

TEST_CASE_METHOD(RareClass, "each saved model has the threshold of its own weights") {
  Overrides overrides{"training.threshold_by=f1", "training.best_by=roc_auc"};
  const int variant = GENERATE(0, 1, 2, 3);
  if (variant == 1) overrides.push_back(one_sigmoid);
  if (variant == 2) overrides.emplace_back("training.weight_average={}");
  if (variant == 3) {
    overrides.insert(overrides.end(),
                     {"network.frozen_through=\"0\"", "training.frozen_cache_mib=1"});
  }
  const Config config = with(overrides);
  (void)trained(config);
  for (const char* file : {"run/model.safetensors", "run/best.safetensors"}) {
    const auto model = MultiLayerNetwork::load(*this / file, config.runtime);
    const Evaluation evaluation = evaluate(model, config.data);
    CHECK(model.preprocessing().thresholds == choose_thresholds(evaluation, ThresholdBy::f1));
    const auto chosen = top_classes(model, predict_table(model, *this / "val.csv"));
    CHECK(std::ranges::count(chosen, 0, [](const auto& best) { return best.front().id; }) ==
          evaluation.confusion(0, 0) + evaluation.confusion(1, 0));
  }
  CHECK(validations().back().contains("threshold"));
  CHECK_THAT(report(), Contains("above the threshold") && !Contains("when the run has finished"));
  check_resumes(config);
}

TEST_CASE_METHOD(RareClass, "a run that stops after its last validation still gets its threshold") {
  struct Stopper final : TrainingListener {
    void on_evaluation(const MultiLayerNetwork& /*network*/,
                       const EvaluationReport& /*report*/) override {
      throw std::runtime_error("stop");
    }
  };
  const Config config =
      with({"training.threshold_by=f1", "training.epochs=1", "training.weight_average={}"});
  const TrainResult unbroken = train(config, {.out = *this / "unbroken"});
  CHECK_THROWS(train(config, {.out = *this / "run", .listeners = {std::make_shared<Stopper>()}}));
  const TrainResult resumed = train(config, {.out = *this / "run", .resume = true});
  CHECK((read_file(resumed.model) == read_file(unbroken.model)));
  CHECK(resumed.validation_summary == unbroken.validation_summary);
}

TEST_CASE_METHOD(RareClass, "a fixed threshold decides between two classes") {
  const Config config = with({"data.thresholds=[0.999999]", "training.epochs=1"});
  const MultiLayerNetwork model = trained(config);
  CHECK(evaluate(model, config.data).recall(0) == 1);
  CHECK_THAT(predict(model, "x,y\n0.1,0.5\n").to_text(), Contains("\tfraud\t0."));
  CHECK_THAT(error_with({"data.thresholds=[0.2,0.8]"}), Contains("give one, for class 1"));
}

TEST_CASE_METHOD(RareClass, "keys that cannot work are refused, or give way with a warning") {
  CHECK_THAT(error_with({"training.best_by=rmse"}), Contains("classes have no RMSE"));
  CHECK_THAT(error_with({"training.threshold_by=f1", "data.thresholds=[0.3]"}),
             Contains("remove either"));
  Config config = with({"training.threshold_by=f1", "training.best_by=roc_auc"});
  write("val.csv", "x,y,kind\n0.1,0.2,ok\n0.3,0.4,ok\n");
  struct Warnings final : RunObserver {
    void on_warning(std::string_view message) override { text += message; }
    std::string text;
  };
  const auto warnings = std::make_shared<Warnings>();
  CHECK(train(config, {.out = *this / "run", .observer = warnings}).best);
  CHECK_THAT(warnings->text, Contains("the score picks") && Contains("stays at 0.5"));
  config.data.validation.reset();
  CHECK_THAT(input_error_of([&] { (void)trained(config); }),
             Contains("training.threshold_by: it watches the validation data"));
}

TEST_CASE_METHOD(RareClass, "balanced class weights are counted, and the model keeps the numbers") {
  const std::string balanced = "network.layers[1].class_weights=balanced";
  const Config config = with({balanced});
  CHECK_THAT(Config::from_json(config.to_json()).to_json(), Contains("\"balanced\""));
  const MultiLayerNetwork model = trained(config);
  CHECK(model.config().layers[1].config.get_if<Output>()->class_weights ==
        std::vector{300.0 / 60, 300.0 / 540});
  check_resumes(config);
  CHECK_THAT(error_with({one_sigmoid, balanced}), Contains("give each class an output"));

  MultiLayerNetwork uncounted(with({balanced, "network.input=[2]"}).network);
  CHECK_THAT(input_error_of([&] { uncounted.fit(Tensor({1, 2}), Tensor({1})); }),
             Contains("give the numbers"));
  for (const char* command : {"summary", "validate"}) {
    CHECK(lamina(fmt::format("{} c.json --set '{}'", command, balanced)).status == 0);
  }
}

TEST_CASE_METHOD(RareClass, "balancing passes over padding, unlabelled steps and absent classes") {
  write_npy(*this / "x.npy", Tensor({2, 3, 3}));
  write_npy(*this / "y.npy", Tensor({2, 3}, std::vector<Index>{0, 0, -1, 0, 1, 2}));
  write_npy(*this / "n.npy", Tensor({2}, std::vector<Index>{3, 2}));
  write("c.json", R"({"network": {"input": [3, 3], "layers": [
      {"type": "conv1d", "n_out": 3, "kernel": 1}, {"type": "loss", "class_weights": "balanced"}]},
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy", "lengths": "n.npy"}}})");
  const MultiLayerNetwork model = trained(with({}));
  CHECK(model.config().layers[1].config.get_if<LossLayer>()->class_weights ==
        std::vector{4.0 / 6, 2.0, 1.0});
}

}  // namespace
}  // namespace lamina::test
