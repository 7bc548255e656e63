#pragma once

// Permutation importance: how much the loss rises when one column is shuffled between examples.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <lamina/network.hpp>
#include "training/report/inspection.hpp"

namespace lamina::training {

struct ColumnImportance {
  std::string name{};
  /// The mean over the shuffles, and their standard deviation.
  double rise = 0;
  double spread = 0;
};

struct Importance {
  /// The largest rise comes first. Empty if measuring would take too long.
  std::vector<ColumnImportance> columns{};
  /// The mean loss, with nothing shuffled, of the examples that were used.
  double loss = 0;
  Index examples = 0;
  Index shuffles = 0;
};

/// Pools the examples of all the networks, whose inputs `table` describes. It takes fewer examples
/// and shuffles where more would take over a second or two, and involves no other rank. Unset if
/// there are no columns to rank, if a loss is not finite, or once `wants_to_stop` says so.
[[nodiscard]] std::optional<Importance> measure_importance(
    const std::optional<TablePreprocessing>& table, std::span<const JudgedNetwork> networks,
    const std::function<bool()>& wants_to_stop);

/// A section of the report.
[[nodiscard]] std::string importance_section(const Importance& importance);

}  // namespace lamina::training
