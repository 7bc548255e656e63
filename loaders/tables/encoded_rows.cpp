#include "loaders/tables/encoded_rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "core/dtype.hpp"
#include "core/interruption.hpp"
#include "loaders/characters.hpp"
#include "loaders/examples.hpp"
#include "loaders/tables/categories.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/dates.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

/// Further from the training rows than twice the width of their range. A model that keeps no range
/// has its deviation instead.
bool is_far(double value, const Scaling& scaling, const std::optional<ColumnRange>& range) {
  if (!range) return scaling.std > 0 && std::abs(value - scaling.mean) > 100 * scaling.std;
  const double width = scaling.std > 0 ? range->max - range->min : std::abs(scaling.mean);
  const double margin = std::max(2 * width, scaling.std > 0 ? 0 : 1e-9);
  return value < range->min - margin || value > range->max + margin;
}

std::string training_values(const Scaling& scaling, const std::optional<ColumnRange>& range) {
  if (range) return fmt::format(", where training had {} to {}", range->min, range->max);
  return fmt::format(", where training had a mean of {:.6g} and a deviation of {:.3g}",
                     scaling.mean, scaling.std);
}

std::string day_text(double days) {
  const std::chrono::year_month_day date(std::chrono::sys_days{
      std::chrono::days(static_cast<Index>(std::clamp(std::floor(days), -1e6, 1e7)))});
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

bool has_short_year(std::string_view text, double days) {
  return !is_number(text) && text.find(day_text(days).substr(0, 4)) == std::string_view::npos;
}

class CellEncoder {
 public:
  CellEncoder(const Sheet& sheet, const ColumnEncoding& encoding, const TablePreprocessing& table,
              CellNotes& notes)
      : sheet_(sheet),
        column_(sheet.column(encoding.name, "an input of the model")),
        encoding_(encoding),
        categories_(sheet, column_, encoding.categories),
        empty_cells_(sheet.rules().empty_cells.value_or(table.empty_cells)),
        unseen_categories_(sheet.rules().unseen_categories.value_or(table.unseen_categories)),
        notes_(notes) {
    const bool is_date = encoding.code && encoding.code->is_date;
    if (is_date) read_dates_in_order(encoding.code->date_order);
    if (is_date || (encoding.scaling && encoding.scaling->std > 0)) require_some_number();
  }

  [[nodiscard]] double encode(Index row) {
    if (!days_.empty()) return encode_date(row, encoding_.range.value_or(ColumnRange{}));
    return encoding_.scaling ? encode_number(row, *encoding_.scaling) : encode_category(row);
  }

 private:
  void read_dates_in_order(std::optional<DateOrder> usual) {
    DayCounts dates = read_days(sheet_, column_, usual);
    days_ = std::move(dates.days);
    has_other_order_ = usual && dates.order && dates.order != usual && !sheet_.rules().date_order;
  }

  /// Stray cells are few. If all are, the numbers are written in a way that the model has not met.
  void require_some_number() const {
    constexpr Index too_many = 3;
    std::vector<Index> strays;
    for (Index row = 0; row < sheet_.rows(); ++row) {
      if (days_.empty() ? sheet_.number(row, column_).has_value() : !std::isnan(days_[row])) return;
      if (!is_missing_marker(sheet_.text(row, column_)) && !sheet_.is_empty(row, column_)) {
        strays.push_back(row);
      }
    }
    if (std::ssize(strays) < too_many || sheet_.is_continued()) return;
    sheet_.fail(
        strays[0], column_,
        fmt::format("{} is not a {}, and nor is any other cell of the column; write "
                    "them as the training file did",
                    in_quotes(sheet_.text(strays[0], column_)), days_.empty() ? "number" : "date"));
  }

  double encode_number(Index row, const Scaling& scaling) {
    const std::optional<double> value = number_in(sheet_, row, column_);
    if (!value) {
      sheet_.lacks_number(row, column_) ? fill(row) : notes_.stray.add(sheet_, row, column_);
      return encoding_.code ? std::numeric_limits<double>::quiet_NaN() : 0;
    }
    if (sheet_.is_guessed(row, column_)) {
      notes_.guessed.add(sheet_, row, column_, [&] { return fmt::format(", read as {}", *value); });
    }
    if (is_far(*value, scaling, encoding_.range)) {
      notes_.far.add(sheet_, row, column_,
                     [&] { return training_values(scaling, encoding_.range); });
    }
    return encoding_.code ? *value : scaling.apply(*value);
  }

  double encode_date(Index row, const ColumnRange& range) {
    const double days = days_[row];
    if (std::isnan(days)) {
      sheet_.lacks_number(row, column_) ? fill(row) : notes_.no_dates.add(sheet_, row, column_);
    }
    if (has_other_order_ && !std::isnan(days)) {
      notes_.reordered.add(sheet_, row, column_, [&] { return ", read as " + day_text(days); });
    }
    constexpr ColumnRange doubtful_years{25'567, 36'160};  // from 2040 to 2068
    if (days >= doubtful_years.min && days < doubtful_years.max &&
        has_short_year(sheet_.text(row, column_), days)) {
      notes_.short_years.add(sheet_, row, column_, [&] { return ", read as " + day_text(days); });
    }
    // Some rows of a random sample always fall just outside the others.
    const double margin = std::clamp((range.max - range.min) / 100, 1.0, 100.0);
    if (days < range.min - margin || days > range.max + margin) {
      notes_.far_dates.add(sheet_, row, column_, [&] {
        return fmt::format(", where training had {} to {}", day_text(range.min),
                           day_text(range.max));
      });
    }
    return days;
  }

  double encode_category(Index row) {
    const bool is_empty = sheet_.is_empty(row, column_);
    if (is_empty) fill(row);
    const std::optional<Index> place = categories_.find(row, &notes_.merged);
    if (place || is_empty) return static_cast<double>(place.value_or(-1));
    if (unseen_categories_ == UnseenCategories::error) {
      sheet_.fail(
          row, column_,
          fmt::format("{} was not among the training rows, which had {}; correct it, or set "
                      "data.table.unseen_categories to \"ignore\"",
                      in_quotes(sheet_.category(row, column_)), listed(categories_.names(), 12)));
    }
    notes_.unseen.add(sheet_, row, column_);
    return -1;
  }

  void fill(Index row) {
    const std::string_view text = sheet_.text(row, column_);
    if (empty_cells_ == EmptyCells::fill) {
      // A frame means its missing values, so one that the model has learnt from is no guess.
      if (sheet_.is_frame() && text.empty() && has_learnt_empty_) return;
      return notes_.empty.add(sheet_, row, column_);
    }
    sheet_.fail(
        row, column_,
        fmt::format("the cell is empty{}; fill it in, or set data.table.empty_cells to \"fill\"",
                    text.empty() ? "" : fmt::format(" ({})", in_quotes(text))));
  }

  const Sheet& sheet_;
  Index column_;
  const ColumnEncoding& encoding_;
  CategoryFinder categories_;
  EmptyCells empty_cells_;
  UnseenCategories unseen_categories_;
  CellNotes& notes_;
  /// For each row of the sheet, if the column holds dates.
  std::vector<double> days_;
  bool has_other_order_ = false;
  bool has_learnt_empty_ = (encoding_.code && encoding_.code->marks_empty) ||
                           std::ranges::count(encoding_.categories, "") > 0;
};

struct TextColumn {
  Index column;
  Index length;
  /// Of its first input among all.
  std::uint32_t offset;
  TokenWeigher weigher;
};

}  // namespace

void CellNotes::report(std::vector<std::string>& lines) const {
  empty.report("empty cells, filled (data.table.empty_cells)", lines);
  stray.report(
      "cells among numbers that hold no finite number, taken as missing and filled "
      "(data.table.stray_text)",
      lines);
  guessed.report("numbers whose decimal mark the file does not show (data.table.decimal)", lines);
  merged.report("cells merged with another spelling (data.table.keep_spellings)", lines);
  unseen.report("cells whose category is in no training row, and is ignored", lines);
  far.report("numbers far outside those of the training rows", lines);
  no_dates.report("cells among dates that hold none, taken as missing (data.table.stray_text)",
                  lines);
  far_dates.report("dates outside those of the training rows, whose trend is held at its end",
                   lines);
  reordered.report(
      "dates whose column shows the other order of day and month than the training file did "
      "(data.table.date_order)",
      lines);
  short_years.report(
      "dates whose two digits are taken as a year from 2040 to 2068, and not a century earlier "
      "(write four digits to settle it)",
      lines);
  unmarked.report("empty labels, taken as 0 because no cell says so", lines);
  cut.report("texts that are cut short (data.table.text_length)", lines);
}

EncodedRows::EncodedRows(const Sheet& sheet, const std::vector<Index>& rows,
                         const TablePreprocessing& table, CellNotes& notes,
                         const TrainingEffects& training) {
  std::vector<CellEncoder> encoders;
  encoders.reserve(table.columns.size());
  for (const ColumnEncoding& column : table.columns) {
    if (!column.text) {
      encoders.emplace_back(sheet, column, table, notes);
      slots_.push_back({width_, column.scaling.has_value()});
      if (column.code) slots_.back().coder.emplace(column);
      effects_in_row_ += effects_of(column);
    }
    width_ += column.width();
  }
  values_.reserve(rows.size() * slots_.size());
  for (const Index row : rows) {
    allow_interruption();
    for (CellEncoder& encoder : encoders) values_.push_back(encoder.encode(row));
  }
  if (slots_.size() < table.columns.size()) add_tokens(sheet, rows, table, notes);
  if (effects_in_row_ > 0) add_effects(rows, table, training);
}

void EncodedRows::add_effects(const std::vector<Index>& rows, const TablePreprocessing& table,
                              const TrainingEffects& training) {
  effects_.resize(rows.size() * effects_in_row_);
  Index slot = -1;
  Index offset = 0;
  for (const ColumnEncoding& column : table.columns) {
    slot += column.text ? 0 : 1;
    const Index width = effects_of(column);
    if (width == 0 || !column.code) continue;
    const auto own = training.of_columns.find(column.name);
    for (Index i = 0; i < std::ssize(rows); ++i) {
      float* to = &effects_[i * effects_in_row_ + offset];
      const auto row = std::ranges::lower_bound(training.rows, rows[i]);
      const auto category = static_cast<Index>(values_[i * std::ssize(slots_) + slot]);
      if (own != training.of_columns.end() && row != training.rows.end() && *row == rows[i]) {
        std::copy_n(&own->second[(row - training.rows.begin()) * width], width, to);
      } else if (category >= 0) {
        std::copy_n(&column.code->effects[category * width], width, to);
      }
    }
    offset += width;
  }
}

void EncodedRows::add_tokens(const Sheet& sheet, const std::vector<Index>& rows,
                             const TablePreprocessing& table, CellNotes& notes) {
  std::vector<TextColumn> texts;
  Index offset = 0;
  for (const ColumnEncoding& column : table.columns) {
    if (column.text) {
      texts.push_back({sheet.column(column.name, "an input of the model"), column.text->length,
                       static_cast<std::uint32_t>(offset), TokenWeigher(*column.text)});
    }
    offset += column.width();
  }
  token_starts_ = {0};
  for (const Index row : rows) {
    allow_interruption();
    for (const TextColumn& text : texts) {
      if (sheet.is_empty(row, text.column)) continue;
      const std::string_view cell = sheet.text(row, text.column);
      if (first_characters(cell, text.length).size() < cell.size()) {
        notes.cut.add(sheet, row, text.column,
                      [&] { return fmt::format(", read as far as character {}", text.length); });
      }
      for (const WeightedToken& token : text.weigher.weigh(cell)) {
        tokens_.push_back({text.offset + token.id, token.weight});
      }
    }
    token_starts_.push_back(tokens_.size());
  }
}

void EncodedRows::add_to(Digest& content) const {
  content.add<double>(values_);
  content.add<WeightedToken>(tokens_);
  content.add<std::size_t>(token_starts_);
}

template <class T>
void EncodedRows::write_row(Index example, T* inputs) const {
  const double* value = values_.data() + example * slots_.size();
  const float* effects = effects_.data() + example * effects_in_row_;
  for (const Slot& slot : slots_) {
    if (slot.coder) {
      slot.coder->write(*value, effects, inputs + slot.offset);
      effects += slot.coder->effects();
    } else if (slot.is_numeric) {
      inputs[slot.offset] = static_cast<T>(*value);
    } else if (*value >= 0) {
      inputs[slot.offset + static_cast<Index>(*value)] = 1;
    }
    ++value;
  }
  if (token_starts_.empty()) return;
  for (std::size_t i = token_starts_[example]; i < token_starts_[example + 1]; ++i) {
    inputs[tokens_[i].id] = tokens_[i].weight;
  }
}

void EncodedRows::gather(std::span<const Index> examples, DType dtype, Tensor& features) const {
  features.resize({std::ssize(examples), width_}, dtype);
  with_float_type(dtype, [&]<class T>() {
    std::ranges::fill(features.values<T>(), T{0});
    T* to = features.values<T>().data();
    for (const Index example : examples) {
      write_row(example, to);
      to += width_;
    }
  });
}

std::vector<std::string> column_names(const TablePreprocessing& table) {
  std::vector<std::string> names(table.columns.size());
  std::ranges::transform(table.columns, names.begin(), &ColumnEncoding::name);
  names.push_back(table.label);
  for (const ColumnEncoding& label : table.more_labels) names.push_back(label.name);
  if (!table.sequence.empty()) names.push_back(table.sequence);
  if (table.forecast) std::ranges::copy(table.forecast->window.time, std::back_inserter(names));
  return names;
}

}  // namespace lamina
