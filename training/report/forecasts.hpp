#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include <lamina/evaluation.hpp>
#include "training/report/chart.hpp"
#include "training/run_data.hpp"

namespace lamina::training {

/// What the report shows of a series' windows: the latest forecasts, and the error at each step.
class ForecastRecord {
 public:
  /// Windows come in order of time. `scaling` gives this one's values in the label's units.
  void add(Index position, Index origin, const Scaling& scaling, std::span<const double> outputs,
           std::span<const double> targets);

  [[nodiscard]] bool is_empty() const { return windows_ == 0; }
  /// `set` and `evaluation` are those of the windows, of which there is at least one.
  [[nodiscard]] std::string html(const EvaluationSet& set, const Evaluation& evaluation) const;

 private:
  struct Forecast {
    /// In the set.
    Index position = 0;
    Index origin = 0;
    std::vector<Estimate> steps{};
  };

  [[nodiscard]] std::string latest_chart() const;
  [[nodiscard]] std::string error_chart() const;

  /// Each starts where the one before it ends, or later.
  std::deque<Forecast> latest_;
  /// For each step ahead: the model's, and that of repeating the last value.
  std::vector<double> squared_errors_;
  std::vector<double> squared_changes_;
  Index windows_ = 0;
};

}  // namespace lamina::training
