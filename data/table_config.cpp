#include "data/table_config.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>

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

static void fields(Object& object, ColumnEncoding& column) {
  object.required("name", column.name);
  object.optional("scaling", column.scaling);
  if (!column.scaling) object.required("categories", column.categories);
  object.optional_if("style", column.style != NumberStyle{}, column.style);
  object.optional("range", column.range);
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
}

TablePreprocessing encoding_alone(TablePreprocessing table) {
  for (ColumnEncoding& column : table.columns) {
    column.style = {};
    column.range.reset();
  }
  table.label_style = {};
  table.reading = {};
  table.unnamed_columns = 0;
  return table;
}

Index TablePreprocessing::width() const {
  Index total = 0;
  for (const ColumnEncoding& column : columns) total += column.width();
  return total;
}

void check_fit(const TablePreprocessing& table, const Shape& input) {
  if (input.rank() == 0 || table.width() == input.elements()) return;
  throw InputError(fmt::format(
      "its {0} input columns give {1} features, but network.input is {2}; set that to [{1}], or "
      "leave it out, so that the data decides it",
      table.columns.size(), table.width(), to_string(input)));
}

}  // namespace lamina
