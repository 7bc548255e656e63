#include "loaders/kept_columns.hpp"

#include <fmt/core.h>

#include <set>

#include <lamina/error.hpp>

namespace lamina {

void KeptColumns::take_names_from(const Grid& table) {
  std::set<Index> seen;
  for (const std::string& name : asked_) {
    const Index column = table.column(name, "one to keep");
    if (seen.insert(column).second) names_.push_back(table.names()[column]);
  }
  if (keeps_all_) names_ = table.names();
}

std::vector<std::vector<std::string>> KeptColumns::cells_of(const Grid& table,
                                                            const std::vector<Index>& lines) {
  if (!are_wanted()) return {};
  if (names_.empty()) take_names_from(table);
  if (keeps_all_ && table.columns() != std::ssize(names_)) {
    throw InputError(
        fmt::format("it has {} columns, but the first table has {}; name the columns to keep, or "
                    "predict it alone",
                    table.columns(), names_.size()));
  }
  std::vector<Index> columns;
  columns.reserve(names_.size());
  for (const std::string& name : names_) columns.push_back(table.column(name, "one to keep"));
  std::vector<std::vector<std::string>> cells;
  cells.reserve(lines.size());
  for (const Index line : lines) cells.push_back(table.written_on(line, columns));
  return cells;
}

}  // namespace lamina
