#include "data/table_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <lamina/error.hpp>
#include "core/layout.hpp"
#include "core/limits.hpp"
#include "data/column_code.hpp"

namespace lamina {

static std::span<const std::string_view> names_of(EmptyCells /*rule*/) {
  static constexpr std::string_view names[] = {"error", "fill"};
  return names;
}

static std::span<const std::string_view> names_of(UnseenCategories /*rule*/) {
  static constexpr std::string_view names[] = {"error", "ignore"};
  return names;
}

static std::span<const std::string_view> names_of(DecimalMark /*mark*/) {
  static constexpr std::string_view names[] = {"point", "comma"};
  return names;
}

static std::span<const std::string_view> names_of(StrayText /*rule*/) {
  static constexpr std::string_view names[] = {"error", "missing"};
  return names;
}

static std::span<const std::string_view> names_of(BadRows /*rule*/) {
  static constexpr std::string_view names[] = {"error", "skip"};
  return names;
}

static std::span<const std::string_view> names_of(ExtraRows /*rule*/) {
  static constexpr std::string_view names[] = {"error", "skip", "keep"};
  return names;
}

static std::span<const std::string_view> names_of(DateOrder /*order*/) {
  static constexpr std::string_view names[] = {"day_first", "month_first"};
  return names;
}

std::span<const std::string_view> names_of(TableInputs /*inputs*/) {
  static constexpr std::string_view names[] = {"plain", "rich", "smooth"};
  return names;
}

std::span<const std::string_view> names_of(LabelScale /*scale*/) {
  static constexpr std::string_view names[] = {"linear", "sqrt", "log"};
  return names;
}

std::span<const std::string_view> names_of(DatePart /*part*/) {
  static constexpr std::string_view names[] = {"year_cycle", "month",     "day",
                                               "weekday",    "day_cycle", "hour"};
  return names;
}

std::span<const std::string_view> names_of(TimeUnit /*unit*/) {
  static constexpr std::string_view names[] = {"millisecond", "day", "weekday", "month"};
  return names;
}

static std::span<const std::string_view> names_of(Cycle /*cycle*/) {
  static constexpr std::string_view names[] = {"day", "week", "year"};
  return names;
}

static void fields(Object& object, ForecastOptions& forecast) {
  constexpr Bounds steps{.low = 1, .high = limits::forecast_steps};
  object.required("horizon", forecast.horizon, steps);
  object.optional("history", forecast.history, steps);
  object.optional("other_history", forecast.other_history, steps);
  object.optional("time", forecast.time);
  if (object.reading() && forecast.time.size() > 5) {
    object.field().member("time").expected("up to five columns, from the year to the minute");
  }
}

/// The keys that say what an example is.
static void example_fields(Object& object, TableOptions& table) {
  const TableOptions usual;
  object.optional("text", table.text);
  object.optional_if("text_length", table.text_length != usual.text_length, table.text_length,
                     size_from_one);
  object.optional_if("most_tokens", table.most_tokens != usual.most_tokens, table.most_tokens,
                     Bounds{.low = 1, .high = limits::tokens});
  object.optional_if("sequence", !table.sequence.empty(), table.sequence);
  object.optional("forecast", table.forecast);
  object.optional("date_order", table.date_order);
  const bool has_text = table.text && !table.text->empty();
  if (object.reading() &&
      std::ranges::count(std::array{has_text, !table.sequence.empty(), table.forecast.has_value()},
                         true) > 1) {
    object.field().fail(R"("text", "sequence" and "forecast" do not combine; keep one of them)");
  }
}

/// The keys that say what the network gets of a row.
static void code_fields(Object& object, TableOptions& table) {
  object.optional_if("inputs", table.inputs != TableInputs::plain, table.inputs);
  object.optional_if("dates", !table.dates.empty(), table.dates);
  object.optional_if("label_scale", table.label_scale != LabelScale::linear, table.label_scale);
}

/// The keys that a model keeps for reading other files.
static void reading_fields(Object& object, TableOptions& table) {
  object.optional("encoding", table.encoding);
  object.optional("header", table.header);
  object.optional("missing", table.missing);
  object.optional("keep_spellings", table.keep_spellings);
  object.optional("stray_text", table.stray_text);
  object.optional("missing_labels", table.missing_labels);
  object.optional("ragged_rows", table.ragged_rows);
  object.optional("extra_rows", table.extra_rows);
}

/// `TablePreprocessing::reading`, which has only those keys.
struct ReadingRules {
  TableOptions& table;
};

static void fields(Object& object, ReadingRules& rules) { reading_fields(object, rules.table); }

void fields(Object& object, TableOptions& table) {
  object.optional("ignore", table.ignore);
  object.optional("categorical", table.categorical);
  object.optional_if("numeric", !table.numeric.empty(), table.numeric);
  object.optional("empty_cells", table.empty_cells);
  object.optional("unseen_categories", table.unseen_categories);
  object.optional("separator", table.separator);
  object.optional("decimal", table.decimal);
  reading_fields(object, table);
  example_fields(object, table);
  code_fields(object, table);
  if (object.reading() && table.separator && table.separator->size() != 1) {
    object.field().member("separator").expected(R"(one character, such as ";" or "\t")");
  }
}

static void fields(Object& object, Scaling& scaling) {
  object.required("mean", scaling.mean);
  object.required("std", scaling.std, non_negative);
}

static void fields(Object& object, NumberStyle& style) {
  object.optional("decimal", style.decimal);
  object.optional_if("unit", !style.unit.empty(), style.unit);
}

static void fields(Object& object, ColumnRange& range) {
  object.required("min", range.min);
  object.required("max", range.max);
}

static void fields(Object& object, TextEncoding& text) {
  object.required("tokens", text.tokens);
  object.required("counts", text.counts, size_from_one);
  object.required("rows", text.rows, size_from_one);
  object.required("length", text.length, size_from_one);
  if (object.reading() && text.counts.size() != text.tokens.size()) {
    object.field().fail("expected a count for each token");
  }
}

static void fields(Object& object, TimeStep& step) {
  object.required("count", step.count, size_from_one);
  object.required("unit", step.unit);
}

static void fields(Object& object, ForecastEncoding& forecast) {
  object.required("window", forecast.window);
  object.required("history_scale", forecast.history_scale, positive);
  object.optional("step", forecast.step);
  object.optional("cycles", forecast.cycles);
  object.optional("date_order", forecast.date_order);
  if (object.reading() && forecast.window.time.empty() && !forecast.cycles.empty()) {
    object.field().fail("expected no cycles for a series that has no dates");
  }
}

static void fields(Object& object, ColumnCode& code) {
  object.optional_if("edges", !code.edges.empty(), code.edges);
  object.optional_if("marks_empty", code.marks_empty, code.marks_empty);
  object.optional_if("is_date", code.is_date, code.is_date);
  object.optional_if("date_parts", !code.date_parts.empty(), code.date_parts);
  object.optional("date_order", code.date_order);
  object.optional_if("common_categories", code.common_categories > 0, code.common_categories,
                     size_from_zero);
  object.optional_if("effects", !code.effects.empty(), code.effects);
  object.required("centres", code.centres);
  object.required("weights", code.weights);
}

static void check_code(const Field& field, const ColumnEncoding& column, const ColumnCode& code) {
  const Index categories = std::ssize(column.categories);
  const bool is_sound =
      !column.text && (code.is_date ? column.scaling && column.range : code.date_parts.empty()) &&
      std::ranges::adjacent_find(code.edges, std::greater_equal()) == code.edges.end() &&
      code.common_categories <= categories &&
      std::ssize(code.effects) == categories * effects_of(column) &&
      std::ssize(code.weights) == inputs_of_code(column) &&
      code.centres.size() == code.weights.size();
  if (!is_sound) field.fail("its parts do not fit each other or the column; train the model again");
}

static void fields(Object& object, ColumnEncoding& column) {
  object.required("name", column.name);
  object.optional("scaling", column.scaling);
  if (!column.scaling) object.optional("text", column.text);
  if (!column.scaling && !column.text) object.required("categories", column.categories);
  object.optional_if("style", column.style != NumberStyle{}, column.style);
  object.optional("range", column.range);
  object.optional("code", column.code);
  if (object.reading() && column.code) {
    check_code(object.field().member("code"), column, *column.code);
  }
}

void fields(Object& object, TablePreprocessing& table) {
  object.required("columns", table.columns);
  object.required("label", table.label);
  object.optional("label_scaling", table.label_scaling);
  object.required("empty_cells", table.empty_cells);
  object.required("unseen_categories", table.unseen_categories);
  object.optional_if("label_style", table.label_style != NumberStyle{}, table.label_style);
  ReadingRules rules{table.reading};
  object.optional_if("reading", table.reading != TableOptions{}, rules);
  object.optional_if("unnamed_columns", table.unnamed_columns > 0, table.unnamed_columns,
                     size_from_zero);
  object.optional_if("sequence", !table.sequence.empty(), table.sequence);
  object.optional("forecast", table.forecast);
  object.optional_if("more_labels", !table.more_labels.empty(), table.more_labels);
  object.optional_if("label_scale", table.label_scale != LabelScale::linear, table.label_scale);
  object.optional("label_range", table.label_range);
}

void fields(Object& object, ImageTableEncoding& table) {
  object.required("file_column", table.file_column);
  object.required("labels", table.labels);
  object.optional_if("label_separator", !table.label_separator.empty(), table.label_separator);
  ReadingRules rules{table.reading};
  object.optional_if("reading", table.reading != TableOptions{}, rules);
  object.optional("folders", table.folders);
  if (object.reading() && table.labels.empty()) object.field().fail("expected some labels");
}

TablePreprocessing encoding_alone(TablePreprocessing table) {
  for (ColumnEncoding& column : table.columns) {
    column.style = {};
    column.range.reset();
    if (column.code) column.code->date_order.reset();
  }
  for (ColumnEncoding& label : table.more_labels) label.style = {};
  table.label_style = {};
  table.reading = {};
  table.unnamed_columns = 0;
  if (table.forecast) table.forecast->date_order.reset();
  return table;
}

static Index width_of_columns(const TablePreprocessing& table) {
  Index total = 0;
  for (const ColumnEncoding& column : table.columns) total += column.width();
  return total;
}

Index TablePreprocessing::width() const {
  if (!forecast) return width_of_columns(*this);
  const ForecastOptions& window = forecast->window;
  Index total =
      window.history + std::min(window.other_history, window.history) * width_of_columns(*this);
  for (const Cycle cycle : forecast->cycles) total += width_of(cycle);
  return total;
}

void check_fit(const TablePreprocessing& table, const Shape& input) {
  const bool are_series = !table.sequence.empty();
  if (input.rank() == 0) return;
  if (are_series ? is_sequence(input) && input[0] == table.width()
                 : input.elements() == table.width()) {
    return;
  }
  throw InputError(fmt::format(
      "its {0} give {1} {3}, but network.input is {2}; set that to [{1}{4}], or leave it out, so "
      "that the data decides it",
      table.forecast ? "windows" : fmt::format("{} input columns", table.columns.size()),
      table.width(), to_string(input), are_series ? "channels" : "features",
      are_series ? ", steps" : ""));
}

}  // namespace lamina
