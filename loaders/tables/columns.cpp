#include "loaders/tables/columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <span>

#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "core/limits.hpp"
#include "core/mean.hpp"
#include "data/label_coding.hpp"
#include "loaders/tables/categories.hpp"
#include "loaders/tables/number.hpp"
#include "loaders/tables/tokens.hpp"

namespace lamina {
namespace {

/// The statistics of a column's numbers.
class Spread {
 public:
  void add(double value) {
    mean_.add(value);
    range_ = {std::min(range_.min, value), std::max(range_.max, value)};
    are_whole_ = are_whole_ && value == std::floor(value) && std::abs(value) < 0x1p53;
    // What is left when equal sums are subtracted is a small multiple of a power of two.
    const double units = std::ldexp(value, 60);
    are_residues_ = are_residues_ && std::abs(value) < 1e-12 &&
                    std::abs(units - std::round(units)) <= 1e-9 * std::abs(units);
    if (different_.size() <= few) different_.insert(value);
  }

  [[nodiscard]] bool has_overflowed() const { return mean_.has_overflowed(); }
  [[nodiscard]] std::optional<ColumnRange> range() const {
    return mean_.count() > 0 ? std::optional(range_) : std::nullopt;
  }
  [[nodiscard]] Scaling scaling() const {
    return {mean_.value(), is_rounding() ? 0 : mean_.deviation()};
  }

 private:
  static constexpr std::size_t few = 8;

  /// Whether the numbers are one value that was rounded in several ways.
  [[nodiscard]] bool is_rounding() const {
    if (are_whole_) return false;
    const double width = range_.max - range_.min;
    const double size = std::max(std::abs(range_.min), std::abs(range_.max));
    // Timestamps may differ as little as float32 rounds, but they take many values, or large steps.
    const bool is_float32_rounding = width <= 4 * std::numeric_limits<float>::epsilon() * size &&
                                     width < 1e-3 && different_.size() <= few;
    return width <= 1e-13 * size || is_float32_rounding || are_residues_;
  }

  Mean mean_;
  ColumnRange range_{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
  bool are_whole_ = true;
  bool are_residues_ = true;
  std::set<double> different_;
};

/// Leaves missing numbers out.
Spread spread_of(const Sheet& sheet, Index column, const std::vector<Index>& rows,
                 const LabelCoding& coding = {LabelScale::linear, Scaling{}, std::nullopt}) {
  Spread spread;
  for (const Index row : rows) {
    if (const std::optional<double> value = number_in(sheet, row, column))
      spread.add(coding.apply(*value));
    if (spread.has_overflowed()) {
      sheet.fail(row, column, "the numbers are too large to standardise; use a larger unit");
    }
  }
  return spread;
}

std::set<Index> columns_named(const Sheet& sheet, const std::vector<std::string>& names,
                              std::string_view key) {
  std::set<Index> columns;
  for (const std::string& name : names) columns.insert(sheet.column(name, key));
  return columns;
}

ColumnEncoding numeric_encoding(const Sheet& sheet, Index column, const std::vector<Index>& rows) {
  const Spread spread = spread_of(sheet, column, rows);
  return {.name = sheet.names()[column],
          .scaling = spread.scaling(),
          .style = sheet.style(column),
          .range = spread.range()};
}

ColumnEncoding one_hot_encoding(const Sheet& sheet, Index column, const std::vector<Index>& rows) {
  const bool is_pooled = sheet.rules().inputs != TableInputs::plain;
  const Index most = is_pooled ? limits::pooled_categories : limits::categories;
  ColumnEncoding encoding{.name = sheet.names()[column],
                          .categories = categories_of(sheet, column, rows, most)};
  if (encoding.width() > most) {
    throw InputError(fmt::format(
        "the column {} is past the limit of {} categories; list it in data.table.ignore",
        in_quotes(encoding.name), most));
  }
  if (std::ranges::any_of(encoding.categories, is_number)) encoding.style = sheet.style(column);
  return encoding;
}

/// Inputs whose categories never come again give every new row the same prediction.
void require_useful_input(const TablePreprocessing& table, Index rows, const TableOptions& rules) {
  if (rules.forecast) return;  // it reads the label's own past
  if (table.columns.empty()) {
    throw InputError("no column is left beside the label; add some, or set data.table.separator");
  }
  if (table.width() == 0) {
    fail_for_lack_of_inputs(
        fmt::format("no word of {} is in two rows", in_quotes(table.columns.front().name)));
  }
  const auto is_unique = [&](const ColumnEncoding& column) {
    return !column.text && column.width() > 10 && 10 * column.width() >= 9 * rows;
  };
  if (!rules.categorical.empty() || !std::ranges::all_of(table.columns, is_unique)) return;
  fail_for_lack_of_inputs(fmt::format("{} has another text in nearly every row",
                                      in_quotes(table.columns.front().name)));
}

void check_code_rules(const TableOptions& rules) {
  const bool has_codes = rules.inputs != TableInputs::plain;
  if (!rules.dates.empty() && !has_codes) {
    throw InputError(
        R"(data.table.dates needs data.table.inputs to be "rich"; set that, or list the columns in data.table.ignore)");
  }
  const bool has_steps = rules.forecast || !rules.sequence.empty();
  if (has_steps && (has_codes || rules.label_scale != LabelScale::linear)) {
    throw InputError(
        fmt::format("data.table.{} is for a table in which each row is an example, and not for "
                    "series; leave it out",
                    has_codes ? "inputs" : "label_scale"));
  }
}

/// Which columns the rules say are of which kind.
class ListedKinds {
 public:
  explicit ListedKinds(const Sheet& sheet)
      : sheet_(sheet),
        texts_(columns_named(sheet, sheet.rules().text.value_or(std::vector<std::string>{}),
                             "data.table.text")),
        categorical_(columns_named(sheet, sheet.rules().categorical, "data.table.categorical")),
        numeric_(columns_named(sheet, sheet.rules().numeric, "data.table.numeric")),
        dates_(columns_named(sheet, sheet.rules().dates, "data.table.dates")) {}

  /// A column of dates gets all but its name with its code.
  [[nodiscard]] ColumnEncoding encoding(Index column, const std::vector<Index>& rows) const {
    const std::string& name = sheet_.names()[column];
    if (texts_.contains(column)) return {.name = name, .text = learn_tokens(sheet_, column, rows)};
    const bool is_categorical = categorical_.contains(column);
    const bool is_listed_number = numeric_.contains(column);
    const bool is_date = dates_.contains(column);
    if (is_date ? is_categorical || is_listed_number : is_categorical && is_listed_number) {
      throw InputError(fmt::format(
          "the column {} is in both data.table.{} and data.table.{}; take it out of one",
          in_quotes(name), is_date ? "dates" : "numeric",
          is_categorical ? "categorical" : "numeric"));
    }
    if (is_date) return {.name = name, .scaling = Scaling{}};
    const bool has_numbers =
        is_listed_number || (!is_categorical && is_numeric(sheet_, column, rows));
    return has_numbers ? numeric_encoding(sheet_, column, rows)
                       : one_hot_encoding(sheet_, column, rows);
  }

 private:
  const Sheet& sheet_;
  std::set<Index> texts_;
  std::set<Index> categorical_;
  std::set<Index> numeric_;
  std::set<Index> dates_;
};

ColumnEncoding label_encoding(const Sheet& sheet, Index label, const std::vector<Index>& rows) {
  const TableOptions& rules = sheet.rules();
  Spread spread = spread_of(sheet, label, rows);
  ColumnEncoding encoding{.name = sheet.names()[label], .style = sheet.style(label)};
  if (rules.inputs != TableInputs::plain || rules.label_scale != LabelScale::linear) {
    encoding.range = spread.range();
  }
  if (rules.label_scale != LabelScale::linear) {
    spread = spread_of(sheet, label, rows, {rules.label_scale, Scaling{}, encoding.range});
  }
  Scaling& scaling = encoding.scaling.emplace(spread.scaling());
  if (scaling.std == 0) scaling.std = 1;  // errors keep their size
  return encoding;
}

}  // namespace

TableOptions rules_to_keep(const TableOptions& rules) {
  return {.encoding = rules.encoding,
          .missing = rules.missing,
          .keep_spellings = rules.keep_spellings,
          .stray_text = rules.stray_text,
          .missing_labels = rules.missing_labels,
          .ragged_rows = rules.ragged_rows,
          .extra_rows = rules.extra_rows};
}

bool is_numeric(const Sheet& sheet, Index column, const std::vector<Index>& rows) {
  Index numbers = 0;
  Index words = 0;
  for (const Index row : rows) {
    if (!sheet.lacks_number(row, column)) ++(is_number(sheet.text(row, column)) ? numbers : words);
  }
  const bool words_keep_coming = words >= 8 && words * 10 >= numbers + words;
  return numbers >= words && !words_keep_coming;
}

std::optional<double> number_in(const Sheet& sheet, Index row, Index column) {
  const std::optional<double> value = sheet.number(row, column);
  if (value || sheet.rules().stray_text == StrayText::missing || sheet.lacks_number(row, column)) {
    return value;
  }
  sheet.fail(row, column,
             fmt::format("{} is not a number like the others in its column; set "
                         "data.table.stray_text to \"missing\", or list the column in "
                         "data.table.categorical or data.table.ignore",
                         in_quotes(sheet.text(row, column))));
}

std::vector<Index> ordering_columns(const Sheet& sheet, const TableOptions& rules) {
  std::vector<Index> columns;
  if (!rules.sequence.empty()) {
    columns.push_back(sheet.column(rules.sequence, "the ids of the series"));
  }
  if (!rules.forecast) return columns;
  for (const std::string& name : rules.forecast->time) {
    columns.push_back(sheet.column(name, "data.table.forecast.time"));
  }
  return columns;
}

void learn_labels(const Sheet& sheet, const std::vector<Index>& rows,
                  const std::vector<Index>& labels, bool is_regression, TablePreprocessing& table) {
  table.label = sheet.names()[labels.front()];
  table.label_style = sheet.style(labels.front());
  const ColumnEncoding first =
      is_regression ? label_encoding(sheet, labels.front(), rows) : ColumnEncoding{};
  table.label_scaling = first.scaling;
  table.label_range = first.range;
  table.label_scale = is_regression ? sheet.rules().label_scale : LabelScale::linear;
  table.more_labels.clear();
  for (const Index label : std::span(labels).subspan(1)) {
    table.more_labels.push_back(is_regression ? label_encoding(sheet, label, rows)
                                              : ColumnEncoding{.name = sheet.names()[label]});
  }
}

TablePreprocessing learn_columns(const Sheet& sheet, const std::vector<Index>& rows,
                                 const std::vector<Index>& labels, bool is_regression) {
  const TableOptions& rules = sheet.rules();
  check_code_rules(rules);
  if (!is_regression && rules.label_scale != LabelScale::linear) {
    throw InputError(
        "data.table.label_scale is for a label of numbers, and this one has classes; leave it out");
  }
  std::set ignored = columns_named(sheet, rules.ignore, "data.table.ignore");
  std::ranges::copy(ordering_columns(sheet, rules), std::inserter(ignored, ignored.end()));
  ignored.insert(labels.begin(), labels.end());
  const ListedKinds kinds(sheet);
  TablePreprocessing table{
      .empty_cells = rules.empty_cells.value_or(EmptyCells::error),
      .unseen_categories = rules.unseen_categories.value_or(UnseenCategories::error),
      .reading = rules_to_keep(rules),
      .unnamed_columns = sheet.has_header() ? 0 : sheet.columns(),
      .sequence = rules.sequence};
  for (Index column = 0; column < sheet.columns(); ++column) {
    allow_interruption();
    if (!ignored.contains(column)) table.columns.push_back(kinds.encoding(column, rows));
  }
  require_useful_input(table, std::ssize(rows), rules);
  learn_labels(sheet, rows, labels, is_regression, table);
  return table;
}

void fail_for_lack_of_inputs(std::string_view why) {
  throw InputError(fmt::format(
      "no column can serve as an input: {}. Lamina learns from a table's numbers, categories, "
      "dates and free text, and not from ids or file names; add such columns, or list this one in "
      "data.table.categorical, data.table.dates or data.table.text if it is one",
      why));
}

}  // namespace lamina
