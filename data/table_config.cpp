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

void fields(Object& object, TableOptions& table) {
  object.optional("ignore", table.ignore);
  object.optional("categorical", table.categorical);
  object.optional("empty_cells", table.empty_cells);
  object.optional("unseen_categories", table.unseen_categories);
  object.optional("separator", table.separator);
  object.optional("decimal", table.decimal);
  object.optional("encoding", table.encoding);
  if (object.reading() && table.separator && table.separator->size() != 1) {
    object.field().member("separator").expected(R"(one character, such as ";" or "\t")");
  }
}

static void fields(Object& object, Scaling& scaling) {
  object.required("mean", scaling.mean);
  object.required("std", scaling.std, non_negative);
}

static void fields(Object& object, ColumnEncoding& column) {
  object.required("name", column.name);
  object.optional("scaling", column.scaling);
  if (!column.scaling) object.required("categories", column.categories);
}

void fields(Object& object, TablePreprocessing& table) {
  object.required("columns", table.columns);
  object.required("label", table.label);
  object.optional("label_scaling", table.label_scaling);
  object.required("empty_cells", table.empty_cells);
  object.required("unseen_categories", table.unseen_categories);
}

Index TablePreprocessing::width() const {
  Index total = 0;
  for (const ColumnEncoding& column : columns) total += column.width();
  return total;
}

void check_fit(const TablePreprocessing& table, const Shape& input) {
  if (table.width() == input.elements()) return;
  throw InputError(fmt::format(
      "its {0} input columns give {1} features, but network.input is {2}; set that to [{1}], or "
      "list the columns to leave out in data.table.ignore",
      table.columns.size(), table.width(), to_string(input)));
}

}  // namespace lamina
