#pragma once

// Learns a table's `rich` or `smooth` inputs from its training rows. docs/tables.md gives the
// recipe.

#include <vector>

#include "loaders/tables/effects.hpp"
#include "loaders/tables/sheet.hpp"
#include "loaders/tables/trees.hpp"

namespace lamina {

/// The rows that the codes are learnt from.
struct TrainingRows {
  /// In the sheet, in rising order.
  std::vector<Index> rows{};
  /// For each of them, an id that it shares with the rows that a split keeps with it.
  std::vector<Index> groups{};
  Targets targets{};
};

struct LearntCodes {
  TrainingEffects effects{};
  /// What the trees saw: some of the sheet's rows, and their quantities.
  std::vector<Index> sample{};
  std::vector<TreeInput> quantities{};
  /// As in TreeFindings.
  double unexplained = 1;
};

/// Gives a code to each of the `columns` but those of text. They have their plain encodings.
[[nodiscard]] LearntCodes learn_codes(const Sheet& sheet, const TrainingRows& training,
                                      std::vector<ColumnEncoding>& columns);

/// The effects that `learn_codes` found for these rows, from the `columns` that it made of them.
[[nodiscard]] TrainingEffects effects_again(const Sheet& sheet, const TrainingRows& training,
                                            const std::vector<ColumnEncoding>& columns);

}  // namespace lamina
