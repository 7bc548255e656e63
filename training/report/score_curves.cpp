#include "training/report/score_curves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "training/report/chart.hpp"
#include "training/report/html.hpp"

namespace lamina::training {
namespace {

using Steps = std::span<const Ranking::Step>;

constexpr std::size_t most_curves = 5;
constexpr double finest_move = 1.0 / 300;  // about a pixel
constexpr double calibration_bins = 10;
constexpr Index least_in_a_bin = 10;

double share_of(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// Of a curve that moves to the right, keeps the first and the last point in each column of pixels.
void add_thinly(std::vector<SharePoint>& points, double x, double y) {
  const auto is_in_column = [&](std::size_t from_end) {
    return std::floor(points[points.size() - from_end].x / finest_move) ==
           std::floor(x / finest_move);
  };
  if (points.size() >= 2 && is_in_column(1) && is_in_column(2)) points.pop_back();
  points.push_back({x, y});
}

std::vector<SharePoint> roc_points(Steps steps) {
  std::vector<SharePoint> points{{0, 0}};
  for (const Ranking::Step& step : steps) {
    add_thinly(points, share_of(step.negatives, steps.back().negatives),
               share_of(step.positives, steps.back().positives));
  }
  return points;
}

/// Each precision holds back to the recall before it, so the area below is the average precision.
std::vector<SharePoint> precision_points(Steps steps) {
  std::vector<SharePoint> points;
  double before = 0;
  for (const Ranking::Step& step : steps) {
    const double recall = share_of(step.positives, steps.back().positives);
    const double precision = share_of(step.positives, step.positives + step.negatives);
    add_thinly(points, std::exchange(before, recall), precision);
    add_thinly(points, recall, precision);
  }
  return points;
}

/// A point for each tenth of the probability. A tenth with few examples joins the next lower one.
std::vector<SharePoint> calibration_points(Steps steps) {
  const auto bin_of = [](const Ranking::Step& step) {
    return std::min(std::floor(step.score * calibration_bins), calibration_bins - 1);
  };
  const auto size_of = [](const Ranking::Step& step) { return step.positives + step.negatives; };
  std::vector<SharePoint> points;
  Ranking::Step start;
  Index seen = 0;
  double sum = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Ranking::Step& step = steps[i];
    sum += step.score * static_cast<double>(size_of(step) - std::exchange(seen, size_of(step)));
    const Index count = seen - size_of(start);
    const Index left = size_of(steps.back()) - seen;
    if (left > 0 &&
        (std::min(count, left) < least_in_a_bin || bin_of(steps[i + 1]) == bin_of(step))) {
      continue;
    }
    const Index positives = step.positives - start.positives;
    const double mean = std::exchange(sum, 0) / static_cast<double>(count);
    points.push_back({mean, share_of(positives, count),
                      fmt::format("{} of {} examples, whose mean probability is {}",
                                  count_text(positives), count_text(count), ratio_text(mean))});
    start = step;
  }
  return points;
}

std::vector<Index> classes_to_draw(const Evaluation& evaluation, const Comparison& comparison) {
  std::vector<Index> ids;
  for (Index id = 0; id < evaluation.classes(); ++id) {
    if (std::isnan(comparison.of_class(id).roc_auc)) continue;
    if (!comparison.has_two() || id == comparison.leading_class()) ids.push_back(id);
  }
  std::ranges::sort(
      ids, {}, [&](Index id) { return std::pair(comparison.of_class(id).average_precision, id); });
  return ids;
}

/// The three charts, which get their lines class by class.
struct ScoreCharts {
  ShareChart roc{"ROC curve", "false positive rate", "recall", "chance"};
  ShareChart precision{"Precision-recall curve", "recall", "precision"};
  ShareChart calibration{"Calibration curve", "predicted probability", "share that have the class",
                         "exact"};

  void add(const Evaluation& evaluation, Index id, const std::string& name) {
    const Ranking ranking(evaluation, id);
    const Steps steps = ranking.steps();
    const Ranking::Step& all = steps.back();
    roc.lines.push_back({name, roc_points(steps)});
    precision.lines.push_back({name, precision_points(steps)});
    calibration.lines.push_back({name, calibration_points(steps)});
    const double prevalence = share_of(all.positives, all.positives + all.negatives);
    precision.guide = {prevalence, prevalence};
    precision.guide_name = precision.lines.size() == 1 ? "chance" : "";

    const Ranking::Step chosen = Ranking::decisions(evaluation, id);
    const double recall = evaluation.recall(id);
    const std::string tip =
        fmt::format("{} of {} found, with {} false alarms", count_text(chosen.positives),
                    count_text(all.positives), count_text(chosen.negatives));
    roc.lines.back().mark = SharePoint{share_of(chosen.negatives, all.negatives), recall, tip};
    if (chosen.positives + chosen.negatives == 0) return;  // there is no precision to mark
    precision.lines.back().mark = SharePoint{recall, evaluation.precision(id), tip};
  }
};

}  // namespace

std::string score_curves(const Evaluation& evaluation, const Comparison& comparison,
                         std::span<const std::string> names) {
  std::vector<Index> ids = classes_to_draw(evaluation, comparison);
  if (ids.empty()) return {};
  std::string remark;
  if (ids.size() > most_curves) {
    remark = fmt::format(" These are the {} of {} with the lowest average precision.", most_curves,
                         count_text(std::ssize(ids)));
    ids.resize(most_curves);
  }
  std::ranges::sort(ids);
  ScoreCharts charts;
  for (const Index id : ids) charts.add(evaluation, id, shortened(names[id], 20));
  const bool has_probabilities = Ranking::task_of(evaluation).gives_probabilities();
  return fmt::format(
      "<h3>At every threshold</h3><p class='note'>A curve sets one class against the rest, and its "
      "ring is where the model now decides.{}</p><div class='charts level'>{}{}{}</div>\n",
      remark, share_chart(charts.roc), share_chart(charts.precision),
      has_probabilities ? share_chart(charts.calibration) : "");
}

}  // namespace lamina::training
