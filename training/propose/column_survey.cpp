#include "training/propose/column_survey.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "loaders/split.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/number.hpp"

namespace lamina::training {
namespace {

constexpr Index most_useful_categories = 1000;

bool is_whole(double value) { return value == std::floor(value); }

bool is_named_like_an_id(const std::string& name) {
  const std::string lower = lower_case(name);
  const auto ends_with = [&](std::string_view end) { return lower.ends_with(end); };
  return std::ranges::any_of(std::array{"_id", " id", "-id", ".id"}, ends_with) ||
         name.ends_with("Id") || name.ends_with("ID") || lower.starts_with("id_") ||
         std::ranges::count(std::array<std::string_view, 8>{"id", "index", "row", "rownames", "no",
                                                            "nr", "column 1", "unnamed: 0"},
                            lower) > 0;
}

/// Whole numbers that count the rows, or that are named like an id and seldom repeat.
bool is_numeric_id(const Sheet& sheet, Index column) {
  std::vector<double> values;
  for (Index row = 0; row < sheet.rows(); ++row) {
    const std::optional<double> value = sheet.number(row, column);
    if (value && !is_whole(*value)) return false;
    if (value) values.push_back(*value);
  }
  const bool counts_rows =
      values.size() >= 20 && std::ranges::adjacent_find(values, [](double a, double b) {
                               return b != a + 1;
                             }) == values.end();
  std::ranges::sort(values);
  const Index distinct = std::ranges::unique(values).begin() - values.begin();
  return counts_rows || (is_named_like_an_id(sheet.names()[column]) && 2 * distinct > sheet.rows());
}

bool holds_dates(const std::vector<std::string>& categories) {
  static const std::regex date(
      R"((\d{1,4}[-/. ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+|[A-Za-z]{3,9}\.? \d{1,2},? )\d{1,4}([ T,].*)?)");
  const auto is_date = [](const std::string& text) {
    return text.size() < 48 && std::regex_match(text, date);
  };
  return 2 * std::ranges::count_if(categories, is_date) > std::ssize(categories);
}

}  // namespace

Index likely_label(const Sheet& sheet) {
  for (const char* name : {"label", "target", "class"}) {
    if (const auto column = sheet.find(name)) return *column;
  }
  return sheet.columns() - 1;
}

bool looks_like_regression(const Sheet& sheet, Index label) {
  if (!is_numeric(sheet, label, all_rows(sheet.rows()))) return false;
  std::map<double, Index> counts;
  for (const double value : numeric_labels(sheet, label)) ++counts[value];
  const Index distinct = std::ssize(counts);
  if (distinct <= 2) return false;
  const auto has_fraction = [](const auto& item) { return !is_whole(item.first); };
  if (std::ranges::any_of(counts, has_fraction) || 2 * distinct > sheet.rows()) return true;
  // Many classes are numbered without gaps and are of like sizes. Amounts thin out at their ends.
  const auto [least, most] =
      std::ranges::minmax_element(counts, {}, [](auto& item) { return item.second; });
  const double first = counts.begin()->first;
  const bool has_no_gaps = counts.rbegin()->first - first + 1 == static_cast<double>(distinct);
  const bool are_ids =
      has_no_gaps && (first == 0 || first == 1) && most->second <= 2 * least->second;
  return distinct > 12 && !are_ids;
}

std::optional<std::string> reason_to_ignore(const Sheet& sheet, Index column) {
  const std::vector<Index> rows = all_rows(sheet.rows());
  if (is_numeric(sheet, column, rows)) {
    if (is_numeric_id(sheet, column)) return "looks like an id";
    return std::nullopt;
  }
  const auto categories = categories_of(sheet, column, rows, most_useful_categories);
  const Index distinct = std::ssize(categories);
  const Index filled = sheet.rows() - count_empty_cells(sheet, column, false);
  if (holds_dates(categories)) return "holds dates";
  if (distinct > most_useful_categories || (distinct > 10 && 2 * distinct > filled)) {
    return "looks like an id or free text";
  }
  return std::nullopt;
}

Index count_empty_cells(const Sheet& sheet, Index column, bool is_numeric) {
  Index count = 0;
  for (Index row = 0; row < sheet.rows(); ++row) {
    const std::string_view text = sheet.text(row, column);
    if (is_numeric ? is_missing_number(text) : text.empty()) ++count;
  }
  return count;
}

}  // namespace lamina::training
