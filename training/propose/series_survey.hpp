#pragma once

// Guesses about the columns of a table of series, or of one series to forecast.

#include <optional>
#include <vector>

#include "loaders/tables/row_groups.hpp"
#include "training/propose/column_survey.hpp"

namespace lamina::training {

class SeriesSurvey {
 public:
  explicit SeriesSurvey(const Sheet& sheet);

  /// Whether a numeric column only orders the rows of each series, as a counter or a time does.
  [[nodiscard]] bool orders_steps(Index column) const;
  /// Whether a column only tells the series apart, as a second id or a file's name does.
  [[nodiscard]] bool names_series(Index column, const ColumnSurvey& survey) const;
  /// The first row at which a column of dates goes back in time, or a number that is named like a
  /// time and hardly ever rises.
  [[nodiscard]] std::optional<Index> first_step_back(Index column,
                                                     const ColumnSurvey& survey) const;

 private:
  /// From one row of a series to the next. It is NaN if either has no value.
  struct Rise {
    Index row;
    double size;
  };

  [[nodiscard]] std::vector<Rise> rises_of(const std::vector<double>& values) const;
  [[nodiscard]] std::vector<double> numbers_in(Index column) const;
  [[nodiscard]] std::vector<double> dates_in(Index column) const;

  const Sheet& sheet_;
  RowGroups groups_;
};

}  // namespace lamina::training
