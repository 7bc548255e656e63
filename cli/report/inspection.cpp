#include "cli/report/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "cli/predictions.hpp"
#include "cli/report/html.hpp"
#include "cli/run/signals.hpp"
#include "core/random.hpp"
#include "loaders/opened_data.hpp"
#include "nn/model/output_watcher.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/engine.hpp"
#include "nn/tasks/task.hpp"

namespace lamina::cli {
namespace {

using Row = std::span<const double>;

constexpr std::size_t most_mistakes = 24;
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

class Inspector final : public OutputWatcher {
 public:
  Inspector(const MultiLayerNetwork& network, std::span<const Index> ids)
      : layer_(output_layer(network.config())),
        names_(network.class_names()),
        scaling_(preprocessing_of(network).label_scaling()),
        ids_(ids) {}

  void see(TensorView outputs, TensorView labels) override {
    throw_if_asked_to_stop();
    Tensor values(outputs, DType::float64);
    Tensor targets;
    stage_targets(labels, layer_.n_out, DType::float64, targets);
    for (Index n = 0; n < outputs.shape()[0]; ++n, ++seen_) {
      const auto row = values.values<double>().subspan(n * layer_.n_out, layer_.n_out);
      const Row target = targets.rows(n, 1).values<double>();
      to_probabilities(layer_, row);
      if (is_regression(layer_, labels)) {
        see_numbers(row, target);
      } else if (is_single_sigmoid(layer_)) {
        see_class(std::array{1 - row[0], row[0]}, target[0] >= 0.5 ? 1 : 0);
      } else if (has_several_or_no_classes(target)) {
        see_classes(row, target);
      } else {
        see_class(row, largest_in(target));
      }
    }
  }

  std::vector<Mistake> mistakes;
  std::vector<Estimate> estimates;

 private:
  [[nodiscard]] bool has_several_or_no_classes(Row targets) const {
    return layer_.loss == Loss::binary_cross_entropy &&
           std::ranges::count_if(targets, [](double target) { return target >= 0.5; }) != 1;
  }

  void see_class(Row scores, Index actual) {
    const Index predicted = largest_in(scores);
    if (predicted == actual) return;
    if (Mistake* mistake = place_for(-scores[actual])) {
      mistake->actual = with_score(actual, scores);
      mistake->predicted = with_score(predicted, scores);
    }
  }

  void see_classes(Row scores, Row targets) {
    const std::size_t worst = farthest(scores, targets);
    if ((scores[worst] > 0.5) == (targets[worst] >= 0.5)) return;
    if (Mistake* mistake = place_for(std::abs(scores[worst] - targets[worst]) - 1)) {
      mistake->actual = (targets[worst] >= 0.5 ? "" : "not ") + names_[worst];
      mistake->predicted = with_score(static_cast<Index>(worst), scores);
    }
  }

  void see_numbers(Row outputs, Row targets) {
    const auto estimate = [&](std::size_t i) {
      return Estimate{scaling_.undo(targets[i]), scaling_.undo(outputs[i])};
    };
    if (seen_ * most_estimates >= std::ssize(estimates) * std::ssize(ids_)) {
      estimates.push_back(estimate(estimates.size() % outputs.size()));
    }
    const std::size_t worst = farthest(outputs, targets);
    if (Mistake* mistake = place_for(std::abs(outputs[worst] - targets[worst]))) {
      const std::string which = outputs.size() == 1 ? "" : fmt::format(" (output {})", worst);
      mistake->actual = figure_text(estimate(worst).actual) + which;
      mistake->predicted = figure_text(estimate(worst).predicted);
    }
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
    return &*mistakes.insert(mistakes.begin() + static_cast<Index>(rank), {ids_[seen_], severity});
  }

  const Output& layer_;
  std::span<const std::string> names_;
  Scaling scaling_;
  std::span<const Index> ids_;
  Index seen_ = 0;
};

std::vector<Index> sample_of(Index size, Index most) {
  std::vector<Index> ids(size);
  std::iota(ids.begin(), ids.end(), 0);
  if (size <= most) return ids;
  Random(0).shuffle(ids);
  ids.resize(most);
  std::ranges::sort(ids);
  return ids;
}

}  // namespace

Inspection inspect(const MultiLayerNetwork& network, const Examples& examples, Index most) {
  const std::vector<Index> ids = sample_of(examples.size(), most);
  Inspector inspector(network, ids);
  Evaluation evaluation = evaluate_watched(
      network, *examples.batches_of(ids, share_in(engine_of(network).team())), &inspector);
  return {&examples, std::move(evaluation), std::move(inspector.mistakes),
          std::move(inspector.estimates)};
}

}  // namespace lamina::cli
