#include <lamina/evaluation.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <lamina/error.hpp>
#include <lamina/tensor_ops.hpp>
#include "nn/runtime/batch.hpp"
#include "nn/tasks/task.hpp"

namespace lamina {
namespace {

double ratio(double part, Index whole) {
  return whole == 0 ? 0 : part / static_cast<double>(whole);
}
double ratio(Index part, Index whole) { return ratio(static_cast<double>(part), whole); }

}  // namespace

Evaluation::Evaluation(const Output& output, double penalty, double label_unit)
    : output_(output),
      counts_(class_count(output)),
      counts_by_output_(output.n_out),
      ranks_(class_count(output)),
      penalty_(penalty),
      label_unit_(label_unit) {}

void Evaluation::add(TensorView outputs, TensorView labels, double mean_loss) {
  const Index examples = outputs.shape()[0];
  Tensor targets;
  stage_targets(labels, output_.n_out, DType::float64, targets);
  TopK ranking;
  for (Index n = 0; n < examples; ++n) {
    ++examples_;
    if (is_single_sigmoid(output_)) {
      const Index actual = targets.at(n) >= 0.5 ? 1 : 0;
      const Index predicted = says_yes(outputs.at(n)) ? 1 : 0;
      count_class(actual, predicted, actual == predicted ? 0 : 1);
      continue;
    }
    top_k(outputs.rows(n, 1), classes(), ranking);
    const std::span<const Index> order = ranking.indices.values<Index>();
    const Index actual = class_of(labels, classes(), n);
    count_class(actual, order.front(), std::ranges::find(order, actual) - order.begin());
    if (output_.loss == Loss::binary_cross_entropy) {
      count_each_output(outputs.rows(n, 1), targets.rows(n, 1));
    } else if (lamina::is_regression(output_, labels)) {
      add_errors(outputs.rows(n, 1), targets.rows(n, 1));
    }
  }
  total_loss_ += mean_loss * static_cast<double>(examples);
}

void Evaluation::count_class(Index actual, Index predicted, Index rank) {
  ++ranks_[rank];
  ++counts_[actual].actual;
  ++counts_[predicted].predicted;
  if (actual == predicted) ++counts_[actual].correct;
  ++confusion_[{actual, predicted}];
}

void Evaluation::count_each_output(TensorView outputs, TensorView targets) {
  Index present = 0;
  bool all_correct = true;
  for (Index id = 0; id < outputs.size(); ++id) {
    const bool actual = targets.at(id) >= 0.5;
    const bool predicted = says_yes(outputs.at(id));
    Counts& counts = counts_by_output_[id];
    counts.actual += actual ? 1 : 0;
    counts.predicted += predicted ? 1 : 0;
    counts.correct += actual && predicted ? 1 : 0;
    present += actual ? 1 : 0;
    all_correct = all_correct && actual == predicted;
  }
  if (all_correct) ++all_outputs_correct_;
  if (present != 1) is_multi_label_ = true;
}

void Evaluation::add_errors(TensorView outputs, TensorView targets) {
  spreads_.resize(outputs.size());
  for (Index id = 0; id < outputs.size(); ++id) {
    Spread& spread = spreads_[id];
    const double target = targets.at(id);
    const double error = outputs.at(id) - target;
    spread.squared_error += error * error;
    spread.absolute_error += std::abs(error);
    // Welford's update, which keeps its precision when the mean is far from 0.
    const double step = target - spread.mean;
    spread.mean += step / static_cast<double>(examples_);
    spread.squared_deviation += step * (target - spread.mean);
  }
}

bool Evaluation::says_yes(double output) const {
  return output > (output_.activation == Activation::identity ? 0 : 0.5);
}

double Evaluation::rmse() const {
  double sum = 0;
  for (const Spread& spread : spreads_) sum += spread.squared_error;
  return label_unit_ * std::sqrt(ratio(sum, examples_ * std::ssize(spreads_)));
}

double Evaluation::mae() const {
  double sum = 0;
  for (const Spread& spread : spreads_) sum += spread.absolute_error;
  return label_unit_ * ratio(sum, examples_ * std::ssize(spreads_));
}

double Evaluation::r2() const {
  double sum = 0;
  for (const Spread& spread : spreads_) {
    if (spread.squared_deviation != 0) {
      sum += 1 - spread.squared_error / spread.squared_deviation;
    } else if (spread.squared_error == 0) {
      sum += 1;
    }
  }
  return ratio(sum, std::ssize(spreads_));
}

const Evaluation::Counts& Evaluation::counts_of(Index label) const {
  if (label < 0 || label >= classes()) {
    throw InputError(
        fmt::format("there is no class {}; ids run from 0 to {}", label, classes() - 1));
  }
  return (is_multi_label_ ? counts_by_output_ : counts_)[label];
}

double Evaluation::score() const { return ratio(total_loss_, examples_) + penalty_; }

Index Evaluation::confusion(Index actual, Index predicted) const {
  for (const Index label : {actual, predicted}) (void)counts_of(label);
  const auto found = confusion_.find({actual, predicted});
  return found == confusion_.end() ? 0 : found->second;
}

double Evaluation::accuracy() const {
  return ratio(is_multi_label_ ? all_outputs_correct_ : ranks_.front(), examples_);
}

double Evaluation::top_k_accuracy(Index k) const {
  if (k < 1) throw InputError(fmt::format("top-k accuracy: k is {}; give at least 1", k));
  const auto end = ranks_.begin() + std::min(k, classes());
  return ratio(std::accumulate(ranks_.begin(), end, Index{0}), examples_);
}

double Evaluation::precision(Index label) const {
  return ratio(counts_of(label).correct, counts_of(label).predicted);
}

double Evaluation::recall(Index label) const {
  return ratio(counts_of(label).correct, counts_of(label).actual);
}

double Evaluation::f1(Index label) const {
  return ratio(2 * counts_of(label).correct, counts_of(label).actual + counts_of(label).predicted);
}

double Evaluation::mean_of(double (Evaluation::*measure)(Index) const) const {
  double sum = 0;
  Index occurring = 0;
  for (Index label = 0; label < classes(); ++label) {
    if (counts_of(label).actual + counts_of(label).predicted == 0) continue;
    sum += (this->*measure)(label);
    ++occurring;
  }
  return ratio(sum, occurring);
}

double Evaluation::precision() const { return mean_of(&Evaluation::precision); }
double Evaluation::recall() const { return mean_of(&Evaluation::recall); }
double Evaluation::f1() const { return mean_of(&Evaluation::f1); }

}  // namespace lamina
