#pragma once

// Guesses about a table's columns, which the config then states.

#include <optional>
#include <string>
#include <vector>

#include "loaders/tables/sheet.hpp"

namespace lamina::training {

/// What all the rows of one column suggest.
struct ColumnSurvey {
  bool is_numeric = false;
  /// The config must say whether it is, because some sets of training rows would suggest otherwise.
  bool needs_listing = false;
  /// What stands beside its numbers, such as "kg".
  std::string unit{};
  /// Common spellings of what would otherwise be one category.
  std::vector<std::string> rival_spellings{};
  /// A number such as -999 that stands for a missing one.
  std::optional<double> sentinel{};
  /// Why a network can learn nothing general from it, as in "looks like an id".
  std::optional<std::string> reason_to_ignore{};
  /// It is ignored only because it rises by 1 with each row, as a measurement may also do.
  bool only_counts_rows = false;
  bool is_constant = false;
  /// In a usual cell, if it has too many different ones to be plainly categories.
  double words = 0;
  bool is_date = false;
};
/// `is_categorical` says that the caller has decided so.
[[nodiscard]] ColumnSurvey survey_column(const Sheet& sheet, Index column, bool is_categorical);

// These two let in what `plain` inputs cannot use: dates, and many categories or ids that recur.
void survey_for_dates(const Sheet& sheet, Index column, ColumnSurvey& survey);
void survey_for_pooling(const Sheet& sheet, Index column, ColumnSurvey& survey);

/// Whether it is free text, rather than names or codes.
[[nodiscard]] bool looks_like_text(const std::string& name, const ColumnSurvey& survey);

[[nodiscard]] bool is_named_like_an_id(const std::string& name);
[[nodiscard]] bool is_named_like_a_time(const std::string& name);

/// The columns that give each row's date, as `ForecastOptions::time` takes them.
[[nodiscard]] std::vector<std::string> likely_time(const Sheet& sheet, Index label);

/// The column that is named like a label, or else the last that can be one.
[[nodiscard]] Index likely_label(const Sheet& sheet);

/// Whether a numeric label holds amounts, and not the numbers of classes.
[[nodiscard]] bool holds_amounts(const Sheet& sheet, Index label);

}  // namespace lamina::training
