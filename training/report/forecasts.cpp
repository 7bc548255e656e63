#include "training/report/forecasts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "training/report/html.hpp"

namespace lamina::training {

void ForecastRecord::add(Index position, Index origin, const Scaling& scaling,
                         std::span<const double> outputs, std::span<const double> targets) {
  constexpr Index steps_to_draw = 100;
  const Index horizon = std::ssize(outputs);
  squared_errors_.resize(horizon);
  squared_changes_.resize(horizon);
  for (Index i = 0; i < horizon; ++i) {
    squared_errors_[i] += std::pow((outputs[i] - targets[i]) * scaling.std, 2);
    squared_changes_[i] += std::pow(targets[i] * scaling.std, 2);
  }
  ++windows_;
  if (!latest_.empty() && origin < latest_.back().origin + horizon) return;
  Forecast& forecast = latest_.emplace_back(Forecast{position, origin});
  for (Index i = 0; i < horizon; ++i) {
    forecast.steps.push_back({scaling.undo(targets[i]), scaling.undo(outputs[i])});
  }
  while (origin - latest_.front().origin > std::max(steps_to_draw, 3 * horizon))
    latest_.pop_front();
}

std::string ForecastRecord::latest_chart() const {
  StepLine actual{"what happened", "actual"};
  StepLine predicted{"forecast", "forecast"};
  for (const Forecast& forecast : latest_) {
    Index step = forecast.origin - latest_.front().origin;
    for (const Estimate& estimate : forecast.steps) {
      actual.points.emplace_back(++step, estimate.actual);
      predicted.points.emplace_back(step, estimate.predicted);
    }
  }
  return step_chart("The latest forecasts", "step", {actual, predicted});
}

std::string ForecastRecord::error_chart() const {
  const auto rmse_line = [&](StepLine line, const std::vector<double>& sums) {
    for (const double sum : sums) {
      line.points.emplace_back(std::ssize(line.points) + 1,
                               std::sqrt(sum / static_cast<double>(windows_)));
    }
    return line;
  };
  return step_chart("RMSE at each step", "steps ahead",
                    {rmse_line({"forecast", "forecast"}, squared_errors_),
                     rmse_line({"repeating the last value", "last-value"}, squared_changes_)});
}

std::string ForecastRecord::html(const EvaluationSet& set, const Evaluation& evaluation) const {
  const std::size_t horizon = squared_errors_.size();
  const double ratio = evaluation.rmse() / evaluation.last_value_rmse();
  const std::string verdict =
      ratio < 1 ? fmt::format("The error is {:.0f}% below that of", 100 * (1 - ratio))
                : "<b>The model is no better</b> than";
  return fmt::format(
      "<p>{} repeating the last value.</p><div class='columns'>{}{}</div>\n"
      "<p class='note'>A new forecast starts {}. Step 0 is {}.</p>\n",
      verdict, latest_chart(), horizon > 1 ? error_chart() : "",
      horizon > 1 ? fmt::format("every {} steps", horizon) : "at each step",
      escaped(set.name(latest_.front().position)));
}

}  // namespace lamina::training
