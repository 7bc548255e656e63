#include <lamina/evaluation.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include <lamina/error.hpp>
#include <lamina/preprocessing.hpp>
#include "core/dtype.hpp"
#include "core/limits.hpp"
#include "data/label_coding.hpp"
#include "nn/tasks/class_names.hpp"
#include "nn/tasks/pixel_tally.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina {
namespace {

constexpr double not_applicable = std::numeric_limits<double>::quiet_NaN();

double ratio(double part, Index whole) {
  return whole == 0 ? 0 : part / static_cast<double>(whole);
}

double epsilon_of(DType dtype) {
  return dtype == DType::float32 ? std::numeric_limits<float>::epsilon()
                                 : std::numeric_limits<double>::epsilon();
}

/// How many outputs come before that of `id`. Ties go to the lower id.
Index rank_of(std::span<const double> outputs, Index id) {
  const double own = outputs[id];
  return std::ranges::count_if(outputs.first(id), [&](double x) { return x >= own; }) +
         std::ranges::count_if(outputs.subspan(id), [&](double x) { return x > own; });
}

/// The channels at one position of a batch. Positions count through the whole batch.
void copy_channels(std::span<const double> batch, Index area, Index position,
                   std::span<double> channels) {
  const Index first = position / area * area * std::ssize(channels) + position % area;
  for (Index c = 0; c < std::ssize(channels); ++c) channels[c] = batch[first + c * area];
}

}  // namespace

Evaluation::Evaluation(const Task& task, std::vector<std::string> class_names, double penalty,
                       const Preprocessing& preprocessing)
    : task_(task),
      kind_(task.kind()),
      class_names_(std::move(class_names)),
      counts_(task.classes()),
      counts_by_output_(task.channels()),
      ranks_(task.classes()),
      penalty_(penalty),
      is_forecast_(preprocessing.table && preprocessing.table->forecast),
      is_text_(preprocessing.text.has_value()),
      names_outputs_(has_label_columns(preprocessing) && task.channels() > 1),
      is_of_mask_files_(preprocessing.masks.has_value()),
      threshold_(class_threshold(task, preprocessing)),
      keeps_examples_(!has_positions(task)) {
  for (Index output = 0; output < task.channels(); ++output) {
    const LabelCoding coding(preprocessing, output);
    label_units_.push_back(coding.is_linear() ? coding.scaling().std : 1);
    thresholds_.push_back(preprocessing.threshold(output));
  }
}

Evaluation::Evaluation(const Task& task, std::vector<std::string> class_names)
    : Evaluation(task,
                 class_names.empty() ? numbered_classes(task.classes())
                                     : checked_class_names(task, std::move(class_names)),
                 /*penalty=*/not_applicable, Preprocessing{}) {}

void Evaluation::add(TensorView predictions, TensorView labels) {
  const Index examples = labels.shape().rank() == 0 ? 0 : labels.shape()[0];
  task_.check_labels(examples, labels);
  check_probabilities(task_, labels);
  try {
    task_.check_labels(examples, predictions);
  } catch (const InputError&) {
    throw InputError(fmt::format(
        "the predictions are {}, but should be outputs of {}, or else class ids from 0 to {}",
        to_string(predictions.shape()), to_string(task_.outputs().batched(examples)),
        classes() - 1));
  }
  if (examples == 0) return;
  Tensor outputs;
  task_.targets(predictions, DType::float64, outputs);
  check_labels_of(task_, outputs.shape(), labels, {});  // sequences may differ in their steps
  least_probability_ = epsilon_of(predictions.dtype());
  count(outputs, labels, /*mean_loss=*/not_applicable, examples);
}

void Evaluation::count(TensorView outputs, TensorView labels, double mean_loss, Index examples) {
  // Only a later example can show that the labels may have several classes.
  const TaskKind kind = task_.kind_for(labels);
  if (examples_ == 0 || kind == TaskKind::multi_label) kind_ = kind;
  const bool is_mask = task_.has_pixels() && kind_ == TaskKind::classification &&
                       classes() <= limits::mask_classes && task_.are_class_ids(labels);
  is_mask ? count_pixels(outputs, labels) : count_positions(outputs, labels);
  examples_ += examples;
  total_loss_ += mean_loss * static_cast<double>(examples);
}

void Evaluation::count_pixels(TensorView outputs, TensorView labels) {
  PixelTally pixels(classes());
  with_float_type(outputs.dtype(), [&]<class T>() {
    with_type(labels.dtype(), [&]<class Id>() {
      for (Index n = 0; n < labels.shape()[0]; ++n) {
        pixels.add(outputs.rows(n, 1).values<T>(), labels.rows(n, 1).values<Id>());
      }
    });
  });
  detail::PictureEvaluator::add(*this, pixels);
}

void detail::PictureEvaluator::add(Evaluation& evaluation, const PixelTally& pixels) {
  const Index classes = evaluation.classes();
  for (Index actual = 0; actual < classes; ++actual) {
    evaluation.ranks_[actual] += pixels.ranks()[actual];
    evaluation.counts_[actual].correct += pixels.count(actual, actual);
    evaluation.unclassified_ += pixels.count(actual, classes);
    for (Index predicted = 0; predicted <= classes; ++predicted) {
      const Index count = pixels.count(actual, predicted);
      evaluation.predictions_ += count;
      evaluation.counts_[actual].actual += count;
      if (count == 0 || predicted == classes) continue;
      evaluation.counts_[predicted].predicted += count;
      evaluation.confusion_[{actual, predicted}] += count;
    }
  }
}

void detail::PictureEvaluator::finish(Evaluation& whole, const Evaluation& parts, Index pictures) {
  whole.total_loss_ = ratio(parts.total_loss_, parts.examples_) * static_cast<double>(pictures);
  whole.penalty_ = parts.penalty_;
  whole.kind_ = parts.kind_;
  whole.is_of_mask_files_ = parts.is_of_mask_files_;
  whole.examples_ = pictures;
}

void Evaluation::count_positions(TensorView outputs, TensorView labels) {
  const Tensor values(outputs, DType::float64);
  const bool has_logits = detail::TaskFactory::gives_logits(task_);
  const Tensor probabilities = has_logits ? task_.probabilities(values) : Tensor();
  if (least_probability_ == 0) least_probability_ = epsilon_of(outputs.dtype());
  Tensor targets;
  task_.targets(labels, DType::float64, targets);
  const Index positions = targets.size() / task_.channels();
  const Index area = positions / labels.shape()[0];
  std::vector<double> output_row(task_.channels());
  std::vector<double> score_row(task_.channels());
  std::vector<double> target_row(task_.channels());
  for (Index position = 0; position < positions; ++position) {
    if (!task_.is_labelled(labels, position)) continue;
    copy_channels(values.values<double>(), area, position, output_row);
    copy_channels(targets.values<double>(), area, position, target_row);
    if (has_logits) copy_channels(probabilities.values<double>(), area, position, score_row);
    count_position(output_row, has_logits ? score_row : output_row, target_row);
  }
}

void Evaluation::count_position(Row outputs, Row scores, Row targets) {
  ++predictions_;
  if (is_regression()) {
    add_errors(outputs, targets);
    keep(targets);
    return;
  }
  count_decision(outputs, scores, targets);
  add_log_loss(outputs, scores, targets);
  keep_scores(scores, targets);
  if (task_.channels() > 1 && detail::TaskFactory::has_sigmoids(task_)) count_label_set(targets);
}

Index Evaluation::class_of(Row targets) const {
  if (task_.is_binary()) return targets[0] >= 0.5 ? 1 : 0;
  return std::ranges::max_element(targets) - targets.begin();
}

void Evaluation::count_decision(Row outputs, Row scores, Row targets) {
  if (std::ranges::any_of(outputs, [](double x) { return std::isnan(x); })) {
    return count_unclassified(targets);
  }
  const Index actual = class_of(targets);
  if (task_.is_binary() || threshold_) {
    const Index predicted = scores.back() > threshold_.value_or(0.5) ? 1 : 0;
    count_class(actual, predicted, actual == predicted ? 0 : 1);
  } else {
    count_class(actual, std::ranges::max_element(outputs) - outputs.begin(),
                rank_of(outputs, actual));
  }
  if (!task_.is_binary()) count_each_output(scores, targets);
}

bool Evaluation::keep(Row values) {
  if (keeps_examples_ && kept_.size() + values.size() > limits::kept_scores) {
    keeps_examples_ = false;
    kept_ = std::vector<double>();
    is_present_ = std::vector<bool>();
  }
  if (keeps_examples_) kept_.insert(kept_.end(), values.begin(), values.end());
  return keeps_examples_;
}

// Labels that only later turn out to be several have had one class each, so both rules agree.
void Evaluation::keep_scores(Row scores, Row targets) {
  if (!keep(scores)) return;
  const bool is_each_alone = is_multi_label() || task_.is_binary();
  const Index actual = class_of(targets);
  for (Index id = 0; id < std::ssize(targets); ++id) {
    is_present_.push_back(is_each_alone ? targets[id] >= 0.5 : id == actual);
  }
}

void Evaluation::count_label_set(Row targets) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const double target : targets) hash = (hash ^ (target >= 0.5 ? 1U : 2U)) * 0x100000001b3;
  ++label_sets_[hash];
}

void Evaluation::count_class(Index actual, Index predicted, Index rank) {
  ++ranks_[rank];
  ++counts_[actual].actual;
  ++counts_[predicted].predicted;
  if (actual == predicted) ++counts_[actual].correct;
  ++confusion_[{actual, predicted}];
}

void Evaluation::count_unclassified(Row targets) {
  ++unclassified_;
  ++counts_[class_of(targets)].actual;
  if (task_.is_binary()) return;
  for (std::size_t id = 0; id < targets.size(); ++id) {
    if (targets[id] >= 0.5) ++counts_by_output_[id].actual;
  }
}

void Evaluation::count_each_output(Row scores, Row targets) {
  bool all_correct = true;
  for (std::size_t id = 0; id < scores.size(); ++id) {
    const bool actual = targets[id] >= 0.5;
    const bool predicted = scores[id] > thresholds_[id];
    Counts& counts = counts_by_output_[id];
    counts.actual += actual ? 1 : 0;
    counts.predicted += predicted ? 1 : 0;
    counts.correct += actual && predicted ? 1 : 0;
    all_correct = all_correct && actual == predicted;
  }
  if (all_correct) ++all_outputs_correct_;
}

void Evaluation::add_errors(Row outputs, Row targets) {
  spreads_.resize(outputs.size());
  for (std::size_t id = 0; id < outputs.size(); ++id) {
    Spread& spread = spreads_[id];
    const double error = outputs[id] - targets[id];
    spread.squared_error += error * error;
    spread.absolute_error += std::abs(error);
    spread.absolute_target += std::abs(targets[id]);
    // Welford's update, which keeps its precision when the mean is far from 0.
    const double step = targets[id] - spread.mean;
    spread.mean += step / static_cast<double>(predictions_);
    spread.squared_deviation += step * (targets[id] - spread.mean);
  }
}

double Evaluation::mean_error(double Spread::* error, int power) const {
  if (!is_regression()) return not_applicable;
  double sum = 0;
  for (std::size_t id = 0; id < spreads_.size(); ++id) {
    sum += spreads_[id].*error * std::pow(label_units_[id], power);
  }
  return ratio(sum, predictions_ * std::ssize(spreads_));
}

double Evaluation::rmse() const { return std::sqrt(mean_error(&Spread::squared_error, 2)); }

double Evaluation::mae() const { return mean_error(&Spread::absolute_error, 1); }

Figures Evaluation::figures_of(Index output) const {
  if (output < 0 || output >= std::ssize(spreads_)) {
    throw InputError(fmt::format("there is no output {} among the {} whose numbers were counted",
                                 output, spreads_.size()));
  }
  const Spread& spread = spreads_[output];
  return {{"rmse", label_units_[output] * std::sqrt(ratio(spread.squared_error, predictions_))},
          {"mae", label_units_[output] * ratio(spread.absolute_error, predictions_)},
          {"r2", spread.r2()}};
}

// A forecast's targets count from the last value, so they are the errors of repeating it.
double Evaluation::last_value_rmse() const {
  if (!is_regression() || !is_forecast_) return not_applicable;
  double sum = 0;
  for (const Spread& spread : spreads_) {
    sum += spread.mean * spread.mean + ratio(spread.squared_deviation, predictions_);
  }
  return label_units_.front() * std::sqrt(ratio(sum, std::ssize(spreads_)));
}

double Evaluation::Spread::r2() const {
  if (squared_deviation != 0) return 1 - squared_error / squared_deviation;
  return squared_error == 0 ? 1 : 0;
}

double Evaluation::r2() const {
  if (!is_regression() || is_forecast_) return not_applicable;
  double sum = 0;
  for (const Spread& spread : spreads_) sum += spread.r2();
  return ratio(sum, std::ssize(spreads_));
}

double Evaluation::share(Index part, Index whole) const {
  return is_regression() ? not_applicable : ratio(static_cast<double>(part), whole);
}

const Evaluation::Counts& Evaluation::counts_of(Index label) const {
  if (label < 0 || label >= classes()) {
    throw InputError(
        fmt::format("there is no class {}; ids run from 0 to {}", label, classes() - 1));
  }
  return (is_multi_label() ? counts_by_output_ : counts_)[label];
}

double Evaluation::score() const { return ratio(total_loss_, examples_) + penalty_; }

Index Evaluation::confusion(Index actual, Index predicted) const {
  for (const Index label : {actual, predicted}) (void)counts_of(label);
  const auto found = confusion_.find({actual, predicted});
  return found == confusion_.end() ? 0 : found->second;
}

double Evaluation::accuracy() const {
  return share(is_multi_label() ? all_outputs_correct_ : ranks_.front(), predictions_);
}

double Evaluation::balanced_accuracy() const {
  if (is_regression()) return not_applicable;
  double sum = 0;
  Index terms = 0;
  for (Index label = 0; label < classes(); ++label) {
    const Counts& counts = counts_of(label);
    const Index others = predictions_ - counts.actual;
    if (counts.actual == 0 || (is_multi_label() && others == 0)) continue;
    const double false_alarms = share(counts.predicted - counts.correct, others);
    sum += is_multi_label() ? (recall(label) + 1 - false_alarms) / 2 : recall(label);
    ++terms;
  }
  return terms == 0 ? not_applicable : ratio(sum, terms);
}

double Evaluation::top_k_accuracy(Index k) const {
  if (k < 1) throw InputError(fmt::format("top-k accuracy: k is {}; give at least 1", k));
  const auto end = ranks_.begin() + std::min(k, classes());
  return share(std::accumulate(ranks_.begin(), end, Index{0}), predictions_);
}

double Evaluation::precision(Index label) const {
  return share(counts_of(label).correct, counts_of(label).predicted);
}

double Evaluation::recall(Index label) const {
  return share(counts_of(label).correct, counts_of(label).actual);
}

double Evaluation::f1(Index label) const {
  return share(2 * counts_of(label).correct, counts_of(label).actual + counts_of(label).predicted);
}

double Evaluation::iou(Index label) const {
  const Counts& counts = counts_of(label);
  return share(counts.correct, counts.actual + counts.predicted - counts.correct);
}

double Evaluation::mean_of(double (Evaluation::*measure)(Index) const) const {
  if (is_regression()) return not_applicable;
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

Figures Evaluation::figures() const {
  if (is_segmentation()) {
    Figures all{{"accuracy", accuracy()}, {"mean_iou", mean_iou()}, {"score", score()}};
    if (is_of_mask_files_) std::swap(all[0], all[1]);
    return all;
  }
  if (is_multi_label() && names_outputs_) {
    return {{"f1", f1()}, {"accuracy", accuracy()}, {"score", score()}};
  }
  if (!is_regression()) return {{"accuracy", accuracy()}, {"score", score()}};
  return {{"rmse", rmse()},
          {"mae", mae()},
          {is_forecast_ ? "last_value_rmse" : "r2", is_forecast_ ? last_value_rmse() : r2()},
          {"score", score()}};
}

}  // namespace lamina
