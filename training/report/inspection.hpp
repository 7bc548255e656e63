#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <lamina/network.hpp>
#include "training/report/chart.hpp"
#include "training/report/forecasts.hpp"
#include "training/run_data.hpp"

namespace lamina::training {

struct Mistake {
  /// Its position in the set.
  Index example = 0;
  /// The error of a regression. For a class, it grows as the right one's probability falls.
  double severity = 0;
  std::string actual{};
  std::string predicted{};
  /// The class that it was taken for, or the label or the output that was farthest off.
  Index output = 0;
};

/// An evaluation, with the single examples that are worth a look.
struct Inspection {
  const EvaluationSet* set = nullptr;
  Evaluation evaluation;
  /// The worst come first. Outputs with positions have none, unless they are of image files.
  std::vector<Mistake> mistakes{};
  /// For a regression, in the label's units: an even sample.
  std::vector<Estimate> estimates{};
  /// It has seen nothing unless the examples are windows of a series.
  ForecastRecord forecasts{};
  /// False once other thresholds have been chosen than those that the mistakes were found by.
  bool has_mistakes = true;
};

/// A network, and the examples to judge it on.
struct JudgedNetwork {
  const MultiLayerNetwork& network;
  const EvaluationSet& set;
};

/// `before_part` is called for each part of the outputs, and may throw to end the evaluation.
[[nodiscard]] Inspection inspect(const MultiLayerNetwork& network, const EvaluationSet& set,
                                 const std::function<void()>& before_part);
/// Each network on its own set. `all` is those sets, one after another.
[[nodiscard]] Inspection inspect(std::span<const JudgedNetwork> networks, const EvaluationSet& all,
                                 const std::function<void()>& before_part);

}  // namespace lamina::training
