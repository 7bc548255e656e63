#pragma once

#include <optional>
#include <string>

#include <lamina/config.hpp>
#include "training/best_epoch.hpp"
#include "training/history.hpp"
#include "training/report/importance.hpp"
#include "training/report/inspection.hpp"

namespace lamina::training {

/// All that report.html shows.
struct Report {
  std::string title;
  std::string status;  ///< a sentence on how far the run has come
  std::string config;  ///< as JSON
  const MultiLayerNetwork& network;
  const History& history;
  std::optional<EpochResult> best{};
  /// Null if nothing has been evaluated.
  const Inspection* inspection = nullptr;
  /// The average of the weights, or the ensemble, if that is what was evaluated.
  const MultiLayerNetwork* average = nullptr;
  /// Whether to spend a pass on each of the worst mistakes, for its Grad-CAM.
  bool explains = false;
  /// That of the inspection: "test", "validation" or "training".
  std::string split{};
  /// Whether the validation data chose the thresholds.
  bool has_chosen_thresholds = false;
  /// Null unless a table's columns have been ranked.
  const Importance* importance = nullptr;

  [[nodiscard]] const MultiLayerNetwork& evaluated() const {
    return average != nullptr ? *average : network;
  }
};

/// One page with no script, which loads nothing else.
[[nodiscard]] std::string to_html(const Report& report);

}  // namespace lamina::training
