// The figures that rank examples, the constant guess beside each figure, and thresholds.

#include <algorithm>
#include <cmath>
#include <vector>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/lamina.hpp>
#include "core/json.hpp"
#include "core/limits.hpp"
#include "core/random.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

Evaluation evaluation_of(const Task& task, const std::vector<double>& outputs,
                         const std::vector<double>& labels, std::vector<std::string> names = {}) {
  const Index examples = std::ssize(outputs) / task.channels();
  Evaluation evaluation(task, std::move(names));
  evaluation.add(Tensor({examples, task.channels()}, outputs),
                 Tensor({examples, std::ssize(labels) / examples}, labels));
  return evaluation;
}

Json json_of(const Evaluation& evaluation) { return Json::parse(evaluation.to_json()); }

TEST_CASE("a gain that chance could give is called that") {
  const auto verdict = [](Index examples) {
    std::vector<double> outputs;
    std::vector<double> labels;
    for (Index i = 0; i < examples; ++i) {
      labels.push_back(static_cast<double>(i % 2));
      outputs.push_back(i % 10 < 6 ? labels.back() : 1 - labels.back());
    }
    return evaluation_of(Task::binary(), outputs, labels).to_text();
  };
  CHECK_THAT(verdict(50), Contains("chance alone"));
  CHECK_THAT(verdict(200), !Contains("chance alone"));
}

/// Scores of 11 values, so that most tie, and labels that follow them loosely.
struct TiedScores {
  std::vector<double> scores;
  std::vector<double> labels;

  TiedScores(std::uint64_t seed, double prevalence) {
    Random random(seed);
    for (int i = 0; i < 200; ++i) {
      scores.push_back(0.05 + 0.09 * std::floor(11 * random.uniform()));
      labels.push_back(random.uniform() < prevalence + 0.3 * (scores.back() - 0.5) ? 1 : 0);
    }
  }
};

TEST_CASE("two classes get the figures that are worked out by hand") {
  const Evaluation one = evaluation_of(Task::binary(), {0.9, 0.6, 0.6, 0.2, 0.1}, {1, 1, 0, 0, 0});
  const Evaluation two = evaluation_of(
      Task::classification(2), {0.1, 0.9, 0.4, 0.6, 0.4, 0.6, 0.8, 0.2, 0.9, 0.1}, {1, 1, 0, 0, 0});
  for (const Evaluation& evaluation : {one, two}) {
    const Json json = json_of(evaluation);
    CHECK(json["roc_auc"] == Approx(5.5 / 6));
    CHECK(json["average_precision"] == Approx((1 + 2.0 / 3) / 2));
    CHECK(json["per_class"][0]["average_precision"] == Approx((1 + 1 + 0.75) / 3));
    CHECK(json["balanced_accuracy"] == Approx((1 + 2.0 / 3) / 2));
    CHECK(json["log_loss"] == Approx(-std::log(0.9 * 0.6 * 0.4 * 0.8 * 0.9) / 5));
    CHECK(json["baseline"] == Approx(0.6));
    CHECK(json["baselines"]["average_precision"] == Approx(0.4));
    CHECK(json["baselines"]["log_loss"] == Approx(-0.4 * std::log(0.4) - 0.6 * std::log(0.6)));
    CHECK(json["beats_baseline"] == true);
  }
}

TEST_CASE("ROC AUC and average precision follow their definitions where scores tie") {
  const auto [scores, labels] = TiedScores(1, 0.2);
  double pairs = 0;
  double wins = 0;
  double precisions = 0;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (labels[i] == 0) continue;
    double taken = 0;
    double hits = 0;
    for (std::size_t j = 0; j < scores.size(); ++j) {
      taken += scores[j] >= scores[i] ? 1 : 0;
      hits += scores[j] >= scores[i] ? labels[j] : 0;
      pairs += 1 - labels[j];
      wins += (1 - labels[j]) * (scores[i] == scores[j] ? 0.5 : double(scores[i] > scores[j]));
    }
    precisions += hits / taken;
  }
  const Evaluation evaluation = evaluation_of(Task::binary(), scores, labels);
  CHECK(evaluation.roc_auc() == Approx(wins / pairs).epsilon(1e-12));
  CHECK(evaluation.average_precision() ==
        Approx(precisions / static_cast<double>(evaluation.support(1))).epsilon(1e-12));
}

TEST_CASE("more classes and several labels take means over those that have a figure") {
  const Evaluation classes = evaluation_of(
      Task::classification(3), {0.5, 0.3, 0.2, 0.2, 0.7, 0.1, 0.6, 0.35, 0.05}, {0, 1, 1});
  CHECK(classes.roc_auc() == Approx((0.5 + 1) / 2));
  CHECK(classes.average_precision() == Approx((0.5 + 1) / 2));
  CHECK(json_of(classes)["per_class"][2]["roc_auc"].is_null());
  CHECK_THAT(classes.to_text(), Contains("leave out 1 of the 3"));

  const Evaluation labels = evaluation_of(
      Task::multi_label(2), {0.9, 0.8, 0.4, 0.3, 0.6, 0.2, 0.7, 0.1}, {1, 1, 1, 0, 0, 0, 1, 0});
  CHECK(labels.roc_auc() == Approx((2.0 / 3 + 1) / 2));
  CHECK(labels.balanced_accuracy() == Approx((1.0 / 3 + 1) / 2));
  CHECK(labels.log_loss() == Approx(-std::log(0.9 * 0.8 * 0.4 * 0.7 * 0.4 * 0.8 * 0.7 * 0.9) / 8));
  CHECK(labels.baseline() == 0.5);  // the first label alone
  CHECK(json_of(labels)["baselines"]["f1"] == Approx((6.0 / 7 + 2.0 / 5) / 2));
}

TEST_CASE("figures that are undefined are null, and the text says why") {
  const Evaluation same = evaluation_of(Task::binary(), {0.2, 0.7}, {0, 0});
  CHECK(json_of(same).at("roc_auc").is_null());
  CHECK(json_of(same).at("average_precision").is_null());
  CHECK_THAT(same.to_text(), Contains("ROC AUC:  undefined") && Contains("Every label is \"0\""));
  CHECK(choose_thresholds(same, ThresholdBy::f1) == std::vector{0.5});

  const Evaluation broken = evaluation_of(Task::binary(), {0.2, std::nan(""), 0.7}, {0, 1, 1});
  CHECK(std::isnan(broken.roc_auc()));
  CHECK(std::isnan(broken.log_loss()));
  CHECK_THAT(broken.to_text(), Contains("because some outputs are NaN"));
}

TEST_CASE("the log loss is exact from logits, and ignores the training loss's settings") {
  const Index outputs = GENERATE(1, 2);
  MultiLayerNetwork network(NetworkConfig::builder()
                                .input({1})
                                .layer(Output{.n_out = outputs,
                                              .bias = false,
                                              .activation = Activation::identity,
                                              .loss = outputs == 1 ? Loss::binary_cross_entropy
                                                                   : Loss::negative_log_likelihood,
                                              .label_smoothing = 0.2,
                                              .class_weights = std::vector<double>(outputs, 3)})
                                .build());
  network.set_parameter("0.weight", Tensor({outputs, 1}, outputs == 1 ? std::vector<float>{1}
                                                                      : std::vector<float>{0, 1}));
  const Evaluation evaluation = network.evaluate(Tensor({2, 1}, std::vector<float>{100, 0}),
                                                 Tensor({2}, std::vector<Index>{0, 1}));
  CHECK(evaluation.log_loss() == Approx((100 + std::log(2)) / 2));
}

TEST_CASE("numbers are set beside their mean and their median") {
  const Evaluation evaluation = evaluation_of(Task::regression(), {9, 9, 9, 9}, {1, 2, 3, 10});
  CHECK(evaluation.baseline() == Approx(std::sqrt(12.5)));
  CHECK(json_of(evaluation)["baselines"]["mae"] == Approx(2.5));
  CHECK_THAT(evaluation.to_text(), Contains("no better than a constant guess"));
  CHECK_THAT(evaluation_of(Task::regression(), {1, 2, 4, 9}, {1, 2, 3, 10}).to_text(),
             !Contains("no better"));
}

TEST_CASE("a mask is set beside its commonest class, and keeps no scores") {
  Evaluation mask(Task(NetworkConfig::builder().input({2, 2, 2}).layer(LossLayer{}).build()));
  mask.add(Tensor({1, 2, 2}, std::vector<Index>{0, 0, 0, 0}),
           Tensor({1, 2, 2}, std::vector<Index>{0, 0, 0, 1}));
  const Json json = json_of(mask);
  CHECK(json["baseline"] == 0.75);
  CHECK(json["baselines"]["mean_iou"] == 0.375);
  CHECK(json["beats_baseline"] == false);
  CHECK(!json.contains("roc_auc"));
}

TEST_CASE("a rare class leads, whatever its id, and a model that never predicts it is no better") {
  const bool is_first = GENERATE(false, true);
  std::vector<double> scores;
  std::vector<double> labels;
  for (int i = 0; i < 400; ++i) {
    const double score = i < 6 ? 0.3 : 0.01;
    scores.push_back(is_first ? 1 - score : score);
    labels.push_back((i < 6) == is_first ? 0 : 1);
  }
  const Evaluation evaluation = evaluation_of(
      Task::binary(), scores, labels, {is_first ? "rare" : "usual", is_first ? "usual" : "rare"});
  CHECK_THAT(
      evaluation.to_text(),
      Catch::StartsWith("examples: 400\naverage precision of \"rare\": 1.0000   against 0.0150") &&
          Contains("no better than a constant guess") && Contains("never predicts \"rare\"") &&
          Contains("training.threshold_by"));
  Evaluation one_found = evaluation;
  one_found.add(Tensor({1}, std::vector{labels[0]}), Tensor({1}, std::vector{labels[0]}));
  CHECK_THAT(one_found.to_text(), Contains("finds only 1 of the 7 examples of \"rare\""));
  const Evaluation again = evaluation.at_thresholds(choose_thresholds(evaluation, ThresholdBy::f1));
  CHECK(again.accuracy() == 1);
  CHECK_THAT(again.to_text(), !Contains("no better") && Contains("above the threshold"));
}

TEST_CASE("no threshold does better than the chosen one") {
  const auto [scores, labels] = TiedScores(GENERATE(2, 3), GENERATE(0.2, 0.8));
  const Evaluation evaluation = evaluation_of(Task::binary(), scores, labels);
  const Index rare = evaluation.support(0) < evaluation.support(1) ? 0 : 1;
  for (const ThresholdBy measure :
       {ThresholdBy::f1, ThresholdBy::balanced_accuracy, ThresholdBy::accuracy}) {
    const auto merit = [&](const Evaluation& one) {
      if (measure == ThresholdBy::f1) return one.f1(rare);
      return measure == ThresholdBy::accuracy ? one.accuracy() : one.balanced_accuracy();
    };
    double best = 0;
    for (int percent = 1; percent < 100; ++percent) {
      best = std::max(best, merit(evaluation.at_thresholds({percent / 100.0})));
    }
    CHECK(merit(evaluation.at_thresholds(choose_thresholds(evaluation, measure))) == Approx(best));
  }
}

TEST_CASE("each of several labels gets a threshold, and other tasks get none") {
  const Evaluation labels =
      evaluation_of(Task::multi_label(2), {0.3, 0.95, 0.1, 0.85, 0.1, 0.6}, {1, 1, 0, 0, 0, 0});
  CHECK(choose_thresholds(labels, ThresholdBy::f1) == std::vector{0.2, 0.9});
  CHECK(labels.accuracy() == 0);
  CHECK(labels.at_thresholds({0.2, 0.9}).accuracy() == 1);
  CHECK_THAT(input_error_of([&] { (void)labels.at_thresholds({1}); }), Contains("below 1"));
  const Evaluation three = evaluation_of(Task::classification(3), {0.5, 0.3, 0.2}, {0});
  CHECK_THAT(input_error_of([&] { (void)choose_thresholds(three, ThresholdBy::f1); }),
             Contains("two classes"));
}

TEST_CASE("past the limit of kept scores, the figures that rank are left out") {
  constexpr Index classes = 4096;
  constexpr Index batch = 128;
  std::vector<Index> ids(batch);
  ids.front() = 1;
  const Tensor labels({batch}, ids);
  Evaluation evaluation(Task::classification(classes));
  for (std::size_t kept = 0; kept < limits::kept_scores; kept += classes * batch) {
    evaluation.add(labels, labels);
  }
  CHECK(evaluation.roc_auc(1) == 1);
  evaluation.add(labels, labels);
  CHECK(std::isnan(evaluation.roc_auc(1)));
  CHECK(evaluation.balanced_accuracy() == 1);
  CHECK_THAT(evaluation.to_text(), Contains("left out, because examples times outputs"));
}

}  // namespace
}  // namespace lamina::test
