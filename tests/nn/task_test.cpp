// What a network's outputs mean, and the evaluations that follow from it.

#include <cmath>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

MultiLayerNetwork with_loss(Loss loss, Index outputs) {
  return MultiLayerNetwork(network_of(
      {2}, {Output{.n_out = outputs, .activation = Activation::identity, .loss = loss}}));
}

struct Labelled {
  Tensor features{{2, 2}, std::vector<double>{1, 2, -3, 1}};
  DataSet ids{features, Tensor({2}, std::vector<Index>{0, 1})};
  DataSet one_hot{features, Tensor({2, 2}, std::vector<double>{1, 0, 0, 1})};
  DataSet several{features, Tensor({2, 2}, std::vector<double>{1, 1, 0, 1})};
};

TEST_CASE("the loss settles the task where it can") {
  CHECK(with_loss(Loss::negative_log_likelihood, 3).task().kind() == TaskKind::classification);
  CHECK(with_loss(Loss::huber, 1).task().kind() == TaskKind::regression);
  CHECK(with_loss(Loss::binary_cross_entropy, 1).task().classes() == 2);
  CHECK(!with_loss(Loss::binary_cross_entropy, 2).task().kind());
  CHECK(!with_loss(Loss::mae, 2).task().kind());
  CHECK_THAT(input_error_of(
                 [] { with_loss(Loss::binary_cross_entropy, 2).set_task(TaskKind::regression); }),
             Contains("cannot be regression") && Contains("binary_cross_entropy"));
}

TEST_CASE_METHOD(Labelled, "the first training labels settle the rest, and a model keeps it") {
  MultiLayerNetwork network = with_loss(Loss::mse, 2);
  CHECK(network.evaluate(one_hot).is_regression());
  network.fit(ids);
  network.fit(one_hot);
  const auto model = MultiLayerNetwork::from_bytes(network.to_bytes());
  CHECK(model.task().kind() == TaskKind::classification);
  CHECK(model.evaluate(one_hot).accuracy() == model.evaluate(ids).accuracy());
  CHECK(model.clone().task().kind() == TaskKind::classification);
}

TEST_CASE_METHOD(Labelled, "a multi-label model is one even on examples of one class each") {
  MultiLayerNetwork network = with_loss(Loss::binary_cross_entropy, 2);
  network.fit(one_hot);
  CHECK(!network.task().kind());
  CHECK(!network.evaluate(one_hot).is_multi_label());
  network.fit(several);
  CHECK(network.evaluate(one_hot).is_multi_label());
}

TEST_CASE_METHOD(Labelled, "labels that cannot be of the task are judged as what they are") {
  MultiLayerNetwork numbers = with_loss(Loss::mse, 2);
  numbers.fit(several);
  CHECK(!numbers.evaluate(ids).is_regression());
  MultiLayerNetwork classes = with_loss(Loss::binary_cross_entropy, 2);
  classes.fit(ids);
  CHECK(classes.evaluate(several).is_multi_label());
}

TEST_CASE_METHOD(Labelled, "a measure that does not apply is NaN") {
  const Evaluation regression = with_loss(Loss::mae, 1).evaluate(ids);
  for (const double measure : {regression.accuracy(), regression.top_k_accuracy(1), regression.f1(),
                               regression.precision(0), regression.recall()}) {
    CHECK(std::isnan(measure));
  }
  CHECK(regression.mae() == Approx(regression.score()));
  const Evaluation classes = with_loss(Loss::negative_log_likelihood, 2).evaluate(ids);
  for (const double measure : {classes.rmse(), classes.mae(), classes.r2()})
    CHECK(std::isnan(measure));
}

TEST_CASE("predictions from elsewhere make an evaluation, as outputs or as class ids") {
  Evaluation evaluation(Task::classification(3), {"ant", "bee", "cat"});
  evaluation.add(Tensor({2, 3}, std::vector<float>{0.7, 0.2, 0.1, 0.3, 0.3, 0.4}),
                 Tensor({2}, std::vector<Index>{0, 1}));
  CHECK(evaluation.top_k_accuracy(2) == 0.5);  // the tie goes to the lower id
  evaluation.add(Tensor({2}, std::vector<Index>{2, 1}), Tensor({2}, std::vector<Index>{2, 1}));
  CHECK_THAT(input_error_of([&] { evaluation.add(Tensor({2, 4}), Tensor({2})); }),
             Contains("are [2, 4], but should be outputs of [2, 3]"));
  CHECK(std::isnan(evaluation.score()));
  CHECK_THAT(evaluation.to_text(),
             Catch::StartsWith("examples: 4\naccuracy: 0.7500 ") && !Contains("score"));
  CHECK_THAT(evaluation.to_text(), Contains("bee") && Contains("actual \\ predicted"));

  Evaluation numbers(Task::regression());
  numbers.add(Tensor({2}, std::vector<double>{1, 5}), Tensor({2}, std::vector<double>{4, 1}));
  CHECK(numbers.rmse() == Approx(std::sqrt(12.5)));
  CHECK_THAT(numbers.to_json(), Contains("\"mae\": 3.5"));

  Evaluation binary(Task::binary());
  binary.add(Tensor({3}, std::vector<double>{0.9, 0.2, 0.6}),
             Tensor({3}, std::vector<Index>{1, 0, 0}));
  CHECK(binary.precision(1) == 0.5);
}

TEST_CASE("a task turns logits into probabilities, and ranks the classes") {
  const Tensor logits({1, 3}, std::vector{0.0, std::log(6.0), std::log(3.0)});
  const auto best = with_loss(Loss::negative_log_likelihood, 3).task().best_classes(logits, 2);
  REQUIRE(best.size() == 2);
  CHECK(best[0].id == 1);
  CHECK(best[1].score == Approx(0.3));
  CHECK(with_loss(Loss::binary_cross_entropy, 3).task().probabilities(logits).at(2) ==
        Approx(0.75));
  CHECK(with_loss(Loss::mse, 3).task().probabilities(logits) == logits);
}

TEST_CASE("labels and outputs that a task cannot have are refused from memory too") {
  MultiLayerNetwork network(NetworkConfig::builder()
                                .input({1})
                                .layer(Output{.n_out = 1, .loss = Loss::binary_cross_entropy})
                                .build());
  const Tensor values({2, 1}, std::vector<float>{1, 2});
  CHECK_THAT(input_error_of([&] { network.fit(values, values); }), Contains("takes 0 to 1"));
  CHECK_THAT(input_error_of([&] { Evaluation(Task::binary()).add(values, values); }),
             Contains("takes 0 to 1"));
  CHECK_THAT(input_error_of([&] { (void)Task::classification(3).probabilities(Tensor({3, 2})); }),
             Contains("[3, 2]"));
}

}  // namespace
}  // namespace lamina::test
