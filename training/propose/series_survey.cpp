#include "training/propose/series_survey.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <lamina/error.hpp>
#include "loaders/tables/dates.hpp"

namespace lamina::training {
namespace {

/// A logger may drop a row, or repeat a time.
bool is_nearly_all(Index count, Index total) { return 20 * count >= 19 * total; }

}  // namespace

SeriesSurvey::SeriesSurvey(const Sheet& sheet) : sheet_(sheet), groups_(sheet) {}

bool SeriesSurvey::orders_steps(Index column) const {
  const std::vector<Rise> rises = rises_of(numbers_in(column));
  std::vector<double> upward;
  for (const Rise& rise : rises) {
    if (rise.size > 0) upward.push_back(rise.size);
  }
  if (2 * upward.size() <= rises.size()) return false;
  const auto middle = upward.begin() + std::ssize(upward) / 2;
  std::ranges::nth_element(upward, middle);
  const bool may_be_uneven = is_named_like_a_time(sheet_.names()[column]);
  const auto is_orderly = [&](const Rise& rise) {
    return may_be_uneven ? rise.size >= 0 : std::abs(rise.size / *middle - 1) <= 0.05;
  };
  // The hour of the day falls at midnight, and is worth reading.
  const auto falls = [](const Rise& rise) { return rise.size < 0; };
  return is_nearly_all(std::ranges::count_if(rises, is_orderly), std::ssize(rises)) &&
         std::ranges::none_of(rises, falls);
}

bool SeriesSurvey::names_series(Index column, const ColumnSurvey& survey) const {
  constexpr Index least_series = 10;
  if (!groups_.are_series() || groups_.size() < least_series) return false;
  // Any other number that stays the same, such as an age, is a measurement.
  if (survey.is_numeric && !is_named_like_an_id(sheet_.names()[column])) return false;
  std::set<std::string_view> different;
  for (Index series = 0; series < groups_.size(); ++series) {
    const std::string_view first = sheet_.text(groups_[series].front(), column);
    const auto differs = [&](Index row) { return sheet_.text(row, column) != first; };
    if (std::ranges::any_of(groups_[series], differs)) return false;
    different.insert(first);
  }
  return 2 * std::ssize(different) > groups_.size();
}

std::optional<Index> SeriesSurvey::first_step_back(Index column, const ColumnSurvey& survey) const {
  if (survey.is_numeric && !is_named_like_a_time(sheet_.names()[column])) return std::nullopt;
  const std::vector<Rise> rises =
      rises_of(survey.is_numeric ? numbers_in(column) : dates_in(column));
  const auto falls = [](const Rise& rise) { return rise.size < 0; };
  const auto first = std::ranges::find_if(rises, falls);
  if (first == rises.end()) return std::nullopt;
  const bool may_be_measured =
      survey.is_numeric && !is_nearly_all(std::ranges::count_if(rises, falls), std::ssize(rises));
  return may_be_measured ? std::nullopt : std::optional(first->row);
}

std::vector<SeriesSurvey::Rise> SeriesSurvey::rises_of(const std::vector<double>& values) const {
  std::vector<Rise> rises;
  const auto add = [&](Index before, Index row) {
    rises.push_back({row, values[row] - values[before]});
  };
  for (Index one = 0; one < groups_.size(); ++one) {
    if (!groups_.are_series() && one > 0) add(one - 1, one);
    const std::span<const Index> rows = groups_[one];
    for (std::size_t i = 1; i < rows.size(); ++i) add(rows[i - 1], rows[i]);
  }
  return rises;
}

std::vector<double> SeriesSurvey::numbers_in(Index column) const {
  std::vector<double> values(sheet_.rows());
  for (Index row = 0; row < sheet_.rows(); ++row)
    values[row] = sheet_.number(row, column).value_or(NAN);
  return values;
}

std::vector<double> SeriesSurvey::dates_in(Index column) const {
  std::vector<double> values(sheet_.rows(), NAN);
  if (!holds_dates(sheet_, {&column, 1})) return values;
  Dates dates;
  try {
    dates = read_dates(sheet_, {&column, 1}, std::nullopt);
  } catch (const InputError&) {
    return values;  // the column is no input, so nothing depends on what it means
  }
  for (Index row = 0; row < sheet_.rows(); ++row) {
    if (const std::optional<Date>& date = dates.cells[row]) {
      values[row] = static_cast<double>((date->local - date->offset).time_since_epoch().count());
    }
  }
  return values;
}

}  // namespace lamina::training
