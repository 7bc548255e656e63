#include "loaders/tables/sheet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {

TableOptions rules_for(TableOptions options, const TablePreprocessing* model) {
  if (model == nullptr) return options;
  const auto inherit = [&](auto key) {
    if (!(options.*key)) options.*key = model->reading.*key;
  };
  inherit(&TableOptions::missing);
  inherit(&TableOptions::keep_spellings);
  inherit(&TableOptions::stray_text);
  inherit(&TableOptions::missing_labels);
  inherit(&TableOptions::ragged_rows);
  inherit(&TableOptions::extra_rows);
  options.empty_cells = options.empty_cells.value_or(model->empty_cells);
  options.unseen_categories = options.unseen_categories.value_or(model->unseen_categories);
  // What an example is cannot change, though its ids or its dates may stand in another column.
  if (options.sequence.empty() || model->sequence.empty()) options.sequence = model->sequence;
  std::optional<ForecastOptions> forecast;
  if (model->forecast) forecast = model->forecast->window;
  if (forecast && options.forecast && options.forecast->horizon != forecast->horizon) {
    throw InputError(
        fmt::format("data.table.forecast.horizon: the model predicts {} values, and not {}; train "
                    "one for that horizon",
                    forecast->horizon, options.forecast->horizon));
  }
  if (forecast && options.forecast && !forecast->time.empty() && !options.forecast->time.empty()) {
    forecast->time = options.forecast->time;
  }
  options.forecast = forecast;
  return options;
}

std::string common_unit(const Grid& grid, Index column) {
  std::map<std::string_view, Index> counts;
  Index filled = 0;
  for (Index row = 0; row < grid.rows(); ++row) {
    const std::string_view text = grid.text(row, column);
    if (is_missing_marker(text)) continue;
    ++filled;
    ++counts[split_unit(text).unit];
  }
  const auto most =
      std::ranges::find_if(counts, [&](auto& item) { return 2 * item.second > filled; });
  return most == counts.end() ? "" : std::string(most->first);
}

Sheet::Sheet(const std::filesystem::path& path, const TableOptions& options,
             const std::vector<std::string>& expected, const TablePreprocessing* model)
    : Sheet(read_table_text(path, {options, model}), options, expected, model) {}

Sheet::Sheet(const TableText& text, const TableOptions& options,
             const std::vector<std::string>& expected, const TablePreprocessing* model)
    : Grid(text, rules_for(options, model), expected, model) {
  set_rules(options, model);
}

Sheet::Sheet(const Frame& frame, const TableOptions& options, const TablePreprocessing* model)
    : Grid(frame) {
  set_rules(options, model);
}

void Sheet::set_rules(const TableOptions& options, const TablePreprocessing* model) {
  rules_ = rules_for(options, model);
  votes_.assign(columns(), {});
  missing_texts_.clear();
  missing_numbers_.clear();
  for (const std::string& text : rules_.missing.value_or(std::vector<std::string>{})) {
    missing_texts_.insert(text);
    if (const auto value = parse_number(text, DecimalMark::point)) missing_numbers_.insert(*value);
  }
  find_formats(model);
}

void Sheet::go_on(const TableText& text) {
  const TablePreprocessing& model = *stream_model();
  // The columns with numbers such as 1.234 so far, and the mark that those were read with.
  std::map<Index, DecimalMark> relied_on;
  for (const ColumnEncoding& encoding : model.columns) {
    const std::optional<Index> found = find(encoding.name);
    if (!found || !encoding.scaling || votes_[*found].either == 0) continue;
    if (const auto mark = style(*found).decimal) relied_on.emplace(*found, *mark);
  }
  read_next(text, rules_);
  find_formats(&model);
  for (const auto& [column, mark] : relied_on) {
    if (style(column).decimal.value_or(mark) == mark) continue;
    throw InputError(
        fmt::format("line {}: the rows up to here show another decimal mark than the earlier "
                    "numbers of the column {} were read with; "
                    "set data.table.decimal to \"point\" or \"comma\", and predict them again",
                    next_line() - 1, in_quotes(names()[column])));
  }
}

void Sheet::find_formats(const TablePreprocessing* model) {
  cells_.assign(columns(), {});
  for (const std::string& name : rules_.keep_spellings.value_or(std::vector<std::string>{})) {
    // A table for a trained model need not have every column.
    const auto found = model != nullptr ? find(name) : column(name, "data.table.keep_spellings");
    if (found) cells_[*found].keeps_spellings = true;
  }
  find_units(model);
  find_decimal_marks(model != nullptr);
  for (Index column = 0; column < columns(); ++column) {
    if (!is_typed_as_numbers(column)) continue;
    CellFormat& format = cells_[column];
    format.mark = DecimalMark::point;
    format.reports_assumed_mark = false;
  }
}

void Sheet::find_units(const TablePreprocessing* model) {
  if (model == nullptr) {
    for (const std::string& name : rules_.numeric) {
      const Index listed = column(name, "data.table.numeric");
      if (!is_typed_as_numbers(listed)) cells_[listed].unit = common_unit(*this, listed);
    }
    return;
  }
  const auto adopt = [&](const std::string& name, const NumberStyle& style) {
    if (const auto found = find(name)) {
      cells_[*found].unit = style.unit;
      cells_[*found].assumed_mark = style.decimal;
    }
  };
  for (const ColumnEncoding& encoding : model->columns) adopt(encoding.name, encoding.style);
  adopt(model->label, model->label_style);
  for (const ColumnEncoding& label : model->more_labels) adopt(label.name, label.style);
}

void Sheet::count_votes() {
  for (Index row = 0; row < rows(); ++row) {
    allow_interruption();
    for (Index column = 0; column < columns(); ++column) {
      if (!is_typed_as_numbers(column)) votes_[column].add(without_unit(row, column));
    }
  }
}

/// A column decides for itself if it can, and else follows the others, and else the model.
void Sheet::find_decimal_marks(bool has_model) {
  count_votes();
  const std::vector<MarkVotes>& votes = votes_;
  shows_decimal_mark_ = rules_.decimal || std::ranges::any_of(votes, [](const MarkVotes& one) {
                          return one.point + one.comma + one.either > 0;
                        });
  if (rules_.decimal) {
    if (rules_.stray_text && !has_model) check_decimal_mark(votes, *rules_.decimal);
    for (CellFormat& format : cells_) format.mark = rules_.decimal;
    return;
  }
  const bool has_points = std::ranges::count(votes, DecimalMark::point, &MarkVotes::winner) > 0;
  const bool has_commas = std::ranges::count(votes, DecimalMark::comma, &MarkVotes::winner) > 0;
  for (Index column = 0; column < columns(); ++column) {
    CellFormat& format = cells_[column];
    format.mark = votes[column].winner();
    if (!format.mark && has_points != has_commas) {
      format.mark = has_points ? DecimalMark::point : DecimalMark::comma;
      format.reports_assumed_mark = format.assumed_mark && format.assumed_mark != format.mark;
    }
    // With no comma in the column and no semicolons, 1.234 is what it seems to be.
    const bool is_plain = !has_commas && separator() != ';' && !votes[column].has_comma;
    if (format.mark) continue;
    format.reports_assumed_mark =
        !has_model || !is_plain || format.assumed_mark == DecimalMark::comma;
    if (is_plain && !format.assumed_mark) format.assumed_mark = DecimalMark::point;
  }
}

/// Otherwise a file that was saved again with the other mark would lose all its fractions.
void Sheet::check_decimal_mark(const std::vector<MarkVotes>& votes, DecimalMark given) const {
  std::set<std::optional<Index>> not_numbers;
  for (const std::string& name : rules_.ignore) not_numbers.insert(find(name));
  for (const std::string& name : rules_.categorical) not_numbers.insert(find(name));
  for (Index column = 0; column < columns(); ++column) {
    const MarkVotes& vote = votes[column];
    if (vote.winner().value_or(given) == given || not_numbers.contains(column)) continue;
    if (10 * std::max(vote.point, vote.comma) < rows()) continue;
    for (Index row = 0; row < rows(); ++row) {
      const std::string_view cell = without_unit(row, column);
      if (!is_number(cell) || parse_number(cell, given)) continue;
      fail(row, column,
           fmt::format("{} has the other decimal mark than data.table.decimal gives; change or "
                       "remove that key, or list the column in data.table.categorical",
                       in_quotes(cell)));
    }
  }
}

std::string_view Sheet::without_unit(Index row, Index column) const {
  const std::string_view cell = text(row, column);
  if (cells_[column].unit.empty()) return cell;
  const Quantity quantity = split_unit(cell);
  return quantity.unit == cells_[column].unit ? quantity.number : cell;
}

bool Sheet::is_empty(Index row, Index column) const {
  const std::string_view cell = text(row, column);
  if (cell.empty() || missing_texts_.contains(cell)) return true;
  if (missing_numbers_.empty()) return false;
  const auto value =
      parse_number(without_unit(row, column), style(column).decimal.value_or(DecimalMark::point));
  return value && missing_numbers_.contains(*value);
}

bool Sheet::lacks_number(Index row, Index column) const {
  return is_missing_number(text(row, column)) || is_empty(row, column);
}

std::optional<double> Sheet::number(Index row, Index column) const {
  if (is_empty(row, column)) return std::nullopt;
  const std::string_view cell = without_unit(row, column);
  const CellFormat& format = cells_[column];
  if (format.mark) return parse_number(cell, *format.mark);
  if (format.assumed_mark) {
    if (const auto value = parse_number(cell, *format.assumed_mark)) return value;
  }
  const auto with_point = parse_number(cell, DecimalMark::point);
  const auto with_comma = parse_number(cell, DecimalMark::comma);
  if (with_point && with_comma && with_point != with_comma) {
    fail(
        row, column,
        fmt::format(
            "{} is ambiguous: it may be {} or {}; set data.table.decimal to \"point\" or \"comma\"",
            in_quotes(cell), *with_point, *with_comma));
  }
  return with_point ? with_point : with_comma;
}

bool Sheet::is_guessed(Index row, Index column) const {
  return cells_[column].reports_assumed_mark && is_ambiguous_number(without_unit(row, column));
}

NumberStyle Sheet::style(Index column) const {
  const CellFormat& format = cells_[column];
  if (!shows_decimal_mark_ && !is_typed_as_numbers(column)) return {.unit = format.unit};
  return {format.mark ? format.mark : format.assumed_mark, format.unit};
}

std::string Sheet::category(Index row, Index column) const {
  if (is_empty(row, column)) return {};
  const std::string_view cell = text(row, column);
  const auto mark = cells_[column].mark ? cells_[column].mark : cells_[column].assumed_mark;
  if (mark && cell.find_first_of(".,") != std::string_view::npos) {
    if (const auto value = parse_number(cell, *mark)) return fmt::to_string(*value);
  }
  return std::string(cell);
}

std::string Sheet::spelling(Index row, Index column) const {
  std::string name = category(row, column);
  const std::string_view cell = text(row, column);
  if (name.find('.') == std::string::npos || cell.size() <= name.size()) return name;
  std::string written(cell);
  std::ranges::replace(written, ',', '.');
  const bool adds_only_zeros =
      written.starts_with(name) && written.find_first_not_of('0', name.size()) == std::string::npos;
  return adds_only_zeros ? written : name;
}

}  // namespace lamina
