#include "training/report/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <utility>

#include "data/label_coding.hpp"
#include "loaders/images/picture_evaluation.hpp"
#include "nn/model/ensemble.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"
#include "training/report/html.hpp"

namespace lamina::training {
namespace {

using Row = std::span<const double>;

constexpr std::size_t most_mistakes = 24;
constexpr std::size_t most_pictures = 6;
constexpr Index most_estimates = 600;

Index largest_in(Row row) { return std::ranges::max_element(row) - row.begin(); }

/// The output that is farthest from its target.
std::size_t farthest(Row outputs, Row targets) {
  std::size_t found = 0;
  for (std::size_t i = 1; i < outputs.size(); ++i) {
    if (std::abs(outputs[i] - targets[i]) > std::abs(outputs[found] - targets[found])) found = i;
  }
  return found;
}

/// Keeps the worst mistakes, and a sample of a regression's estimates.
class Inspector {
 public:
  Inspector(const MultiLayerNetwork& network, const EvaluationSet& set)
      : set_(set),
        task_(network.task()),
        names_(network.class_names()),
        preprocessing_(network.preprocessing()),
        threshold_(class_threshold(task_, preprocessing_)),
        expected_(set.size() > 0 ? set.size() : most_estimates) {}

  void see(TensorView outputs, TensorView given) {
    const TaskKind kind = task_.kind_for(given);
    if (has_positions(task_) && kind != TaskKind::regression) return;
    const Tensor values = task_.probabilities(outputs);
    Tensor targets;
    task_.targets(given, DType::float64, targets);
    for (Index n = 0; n < outputs.shape()[0]; ++n, ++seen_) {
      const Row row = values.rows(n, 1).values<double>();
      const Row target = targets.rows(n, 1).values<double>();
      if (const std::optional<ForecastOrigin> origin = set_.forecast_origin(seen_)) {
        last_value_ = origin->value;
        forecasts.add(seen_, origin->step, coding_of(0).scaling(), row, target);
      }
      if (kind == TaskKind::regression) sample_estimate(row, target);
      if (!has_positions(task_) && task_.is_labelled(given, n)) see_example(kind, row, target);
    }
  }

  std::vector<Mistake> mistakes;
  std::vector<Estimate> estimates;
  ForecastRecord forecasts;

 private:
  [[nodiscard]] LabelCoding coding_of(Index output) const {
    const LabelCoding coding(preprocessing_, output);
    if (!last_value_) return coding;
    return {LabelScale::linear, {*last_value_, coding.scaling().std}, std::nullopt};
  }

  void see_example(TaskKind kind, Row outputs, Row targets) {
    if (std::ranges::any_of(outputs, [](double output) { return std::isnan(output); })) return;
    const auto is_present = [](double target) { return target >= 0.5; };
    if (kind == TaskKind::regression) {
      see_numbers(outputs, targets);
    } else if (task_.is_binary()) {
      see_class(std::array{1 - outputs[0], outputs[0]}, is_present(targets[0]) ? 1 : 0);
    } else if (kind == TaskKind::multi_label) {
      see_classes(outputs, targets);
    } else {
      see_class(outputs, largest_in(targets));
    }
  }

  /// Spreads the sample evenly over the expected examples, and thins it out if more come.
  void sample_estimate(Row outputs, Row targets) {
    if (seen_ == expected_) {
      for (std::size_t i = 0; 2 * i < estimates.size(); ++i) estimates[i] = estimates[2 * i];
      estimates.resize((estimates.size() + 1) / 2);
      expected_ *= 2;
    }
    if (seen_ * most_estimates < std::ssize(estimates) * expected_) return;
    // Each estimate takes the next channel, and a position that moves on with it.
    const Index count = std::ssize(estimates);
    const Index positions = std::ssize(outputs) / task_.channels();
    const Index first = count % task_.channels() * positions;
    Index real = positions;
    // A sequence's outputs are 0 in its padding.
    while (is_sequence(task_.outputs()) && real > 1 && outputs[first + real - 1] == 0) --real;
    const Index i = first + count % real;
    const LabelCoding coding = coding_of(count % task_.channels());
    estimates.push_back({coding.undo(targets[i]), coding.prediction(outputs[i])});
  }

  void see_class(Row scores, Index actual) {
    const Index predicted = threshold_ ? Index{scores[1] > *threshold_} : largest_in(scores);
    if (predicted == actual) return;
    if (Mistake* mistake = place_for(-scores[actual])) {
      mistake->actual = with_score(actual, scores);
      mistake->predicted = with_score(predicted, scores);
      mistake->output = predicted;
    }
  }

  void see_classes(Row scores, Row targets) {
    std::optional<Index> worst;
    const auto error = [&](Index id) { return std::abs(scores[id] - targets[id]); };
    const auto passes = [&](Index id) { return scores[id] > preprocessing_.threshold(id); };
    for (Index id = 0; id < std::ssize(scores); ++id) {
      if (passes(id) != (targets[id] >= 0.5) && (!worst || error(id) > error(*worst))) worst = id;
    }
    Mistake* mistake = worst ? place_for(error(*worst) - 1) : nullptr;
    if (!worst || mistake == nullptr) return;
    std::vector<std::string> actual;
    std::vector<std::string> wrong;
    for (Index id = 0; id < std::ssize(scores); ++id) {
      const bool is_there = targets[id] >= 0.5;
      if (is_there) actual.push_back(names_[id]);
      if (passes(id) == is_there) continue;
      wrong.push_back((is_there ? "missed " : "added ") + with_score(id, scores));
    }
    mistake->actual = actual.empty() ? "no label" : fmt::to_string(fmt::join(actual, ", "));
    mistake->predicted = fmt::to_string(fmt::join(wrong, ", "));
    mistake->output = *worst;
  }

  void see_numbers(Row outputs, Row targets) {
    const auto worst = static_cast<Index>(farthest(outputs, targets));
    Mistake* mistake = place_for(std::abs(outputs[worst] - targets[worst]));
    if (mistake == nullptr) return;
    std::string which = fmt::format(" (output {})", worst);
    if (!forecasts.is_empty()) which = fmt::format(" (step {})", worst + 1);
    if (has_label_columns(preprocessing_)) which = fmt::format(" ({})", names_[worst]);
    const LabelCoding coding = coding_of(worst);
    mistake->actual = figure_text(coding.undo(targets[worst])) + (outputs.size() == 1 ? "" : which);
    mistake->predicted = figure_text(coding.prediction(outputs[worst]));
    mistake->output = worst;
  }

  [[nodiscard]] std::string with_score(Index id, Row scores) const {
    return fmt::format("{} ({:.3f})", names_[id], scores[id]);
  }

  /// Null if the current example is not among the worst.
  Mistake* place_for(double severity) {
    if (std::isnan(severity)) severity = std::numeric_limits<double>::infinity();
    const std::size_t rank =
        std::ranges::upper_bound(mistakes, severity, std::greater(), &Mistake::severity) -
        mistakes.begin();
    if (rank == most_mistakes) return nullptr;
    if (mistakes.size() == most_mistakes) mistakes.pop_back();
    return &*mistakes.insert(mistakes.begin() + static_cast<Index>(rank), {seen_, severity});
  }

  const EvaluationSet& set_;
  Task task_;
  std::span<const std::string> names_;
  const Preprocessing& preprocessing_;
  std::optional<double> threshold_;
  /// Of the window of a series that is being seen.
  std::optional<double> last_value_;
  Index expected_;
  Index seen_ = 0;
};

Inspection inspect_pictures(const MultiLayerNetwork& network, const EvaluationSet& set,
                            const ImageExamples& pairs, const std::function<void()>& before_part) {
  auto [evaluation, errors] = evaluate_pictures(network, pairs, set.selection().ids, before_part);
  std::erase_if(errors, [](const PictureError& one) { return std::isnan(one.error); });
  std::ranges::sort(errors, {},
                    [](const auto& one) { return std::pair(-one.error, one.position); });
  errors.resize(std::min(errors.size(), most_pictures));
  Inspection inspection{&set, std::move(evaluation)};
  for (const auto& [position, error] : errors) {
    inspection.mistakes.push_back({.example = position,
                                   .severity = error,
                                   .predicted = pairs.has_masks()
                                                    ? "mean IoU " + ratio_text(1 - error)
                                                    : "RMSE " + figure_text(error)});
  }
  return inspection;
}

}  // namespace

Inspection inspect(const MultiLayerNetwork& network, const EvaluationSet& set,
                   const std::function<void()>& before_part) {
  if (const ImageExamples* pairs = as_image_pairs(set.selection().examples)) {
    return inspect_pictures(network, set, *pairs, before_part);
  }
  return inspect(std::array{JudgedNetwork{network, set}}, set, before_part);
}

Inspection inspect(std::span<const JudgedNetwork> networks, const EvaluationSet& all,
                   const std::function<void()>& before_part) {
  std::vector<std::shared_ptr<DataSetIterator>> batches;
  std::vector<NetworkOnData> parts;
  for (const auto& [network, set] : networks)
    parts.push_back({network, *batches.emplace_back(set.batches())});
  Inspector inspector(networks.front().network, all);
  Evaluation evaluation = evaluate_in_turn(parts, [&](TensorView outputs, TensorView labels) {
    before_part();
    inspector.see(outputs, labels);
  });
  return {&all, std::move(evaluation), std::move(inspector.mistakes),
          std::move(inspector.estimates), std::move(inspector.forecasts)};
}

}  // namespace lamina::training
