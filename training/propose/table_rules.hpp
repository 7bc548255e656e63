#pragma once

// Chooses the keys of `data.table`, and says what those that are written will do.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "training/propose/column_survey.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

class TableRules {
 public:
  /// `given` has what the caller's overrides set. The columns that they ignore are not read.
  TableRules(const Sheet& sheet, Index label, const TableOptions& given,
             const std::vector<Index>& more_labels = {});

  [[nodiscard]] const ColumnSurvey& label() const { return surveys_[label_]; }
  /// The `data.table` that suits the sheet.
  [[nodiscard]] Json to_json(const Sheet& sheet, bool is_regression) const;
  /// Describes the sheet's own rules, which are those of `to_json` after the overrides. Throws
  /// InputError if they leave no input that a network can learn from.
  void report(Draft& draft, const Sheet& sheet) const;

 private:
  [[nodiscard]] Json lists_of_columns(const Sheet& sheet, bool is_regression) const;
  [[nodiscard]] std::vector<std::string> missing_texts(const Sheet& sheet,
                                                       bool is_regression) const;
  void survey_columns(const Sheet& sheet, const TableOptions& given);
  void survey_inputs(const Sheet& sheet, void (*survey)(const Sheet&, Index, ColumnSurvey&));
  [[nodiscard]] bool is_label(Index column) const { return is_label_[column]; }
  void guess_text(const Sheet& sheet);
  void survey_series(const Sheet& sheet);
  /// Whether a column other than `except` is an input that tells a network something.
  [[nodiscard]] bool has_input(Index except) const;
  void report_order(Draft& draft, const Sheet& sheet) const;
  void report_input(Draft& draft, const Sheet& sheet, Index column, bool is_ignored) const;
  void report_reading(Draft& draft, const Sheet& sheet, Index column) const;
  void require_an_input(const Sheet& sheet) const;

  Index label_;
  bool has_codes_;
  /// For each column.
  std::vector<ColumnSurvey> surveys_;
  std::vector<bool> is_label_;
  /// Whether the overrides say that it is numeric, categorical or of dates.
  std::vector<bool> is_given_;
  std::vector<bool> is_text_;
  /// Whether it is not read as an input: the label, an id or a date of a series, or one that the
  /// overrides ignore.
  std::vector<bool> is_set_aside_;
  /// The row and the column at which a series first seems to go back in time.
  std::optional<std::pair<Index, Index>> step_back_;
};

}  // namespace lamina::training
