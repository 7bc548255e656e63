// Which cells of a Grid's rows are its columns, and their names.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "loaders/tables/grid.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

std::string numbered_name(Index number) { return fmt::format("column {}", number); }

}  // namespace

/// If every line ends with a separator, a cell that is cut in two pushes the last one into the
/// column with no heading. Such rows are few, and have words where their neighbours have numbers.
void Grid::find_widths(bool finds_shifted_rows) {
  least_width_ = most_width_;
  while (records_.cell(start_.row, least_width_ - 1 - row_name_cells_).empty()) --least_width_;
  if (!finds_shifted_rows || least_width_ == most_width_) return;
  Index spilling = 0;
  Index shifted = 0;
  for (Index row = 0; row < rows(); ++row) {
    if (records_.cell(rows_[row], least_width_).empty()) continue;
    ++spilling;
    const Index neighbour = rows_[row == 0 ? rows() - 1 : row - 1];
    Index at = 0;
    const auto is_out_of_place = [&](std::string_view text) {
      return is_number(records_.cell(neighbour, at++)) && !is_missing_marker(text) &&
             !is_number(text);
    };
    if (records_.count_cells(rows_[row], is_out_of_place) > 0) ++shifted;
  }
  if (10 * spilling < rows() && 2 * shifted > spilling) most_width_ = least_width_;
}

/// A column with no heading and no cell is left out, unless it is `expected` to get some.
void Grid::name_columns(const std::vector<std::string>& expected) {
  const auto heading = [&](Index at) { return records_.cell(start_.row, at - row_name_cells_); };
  std::set<std::string, std::less<>> headings;
  for (Index at = row_name_cells_; at < most_width_; ++at) headings.emplace(heading(at));
  std::vector<std::string> names;
  std::vector<std::string> renamed;
  std::map<std::string, Index> uses;
  for (Index at = row_name_cells_; at < most_width_; ++at) {
    const auto is_empty = [&](Index row) { return records_.cell(row, at).empty(); };
    const std::string given =
        heading(at).empty() ? numbered_name(std::ssize(names) + 1) : std::string(heading(at));
    if (heading(at).empty() && std::ranges::all_of(rows_, is_empty) &&
        std::ranges::count(expected, given) == 0)
      continue;
    std::string name = given;
    if (Index& use = uses[given]; ++use > 1) {
      while (headings.contains(name = fmt::format("{} ({})", given, use))) ++use;
      renamed.push_back(name);
    }
    names.push_back(std::move(name));
    positions_.push_back(at);
  }
  names_ = NameIndex(names);
  if (renamed.empty()) return;
  add_note(fmt::format("columns{} that repeat a name, and so get a number: {}; they are {}",
                       is_frame() ? "" : fmt::format(" on line {}", records_.line(start_.row)),
                       renamed.size(), listed(renamed, 6)));
}

/// A table to predict from may lack the label's column.
void Grid::number_columns(const TablePreprocessing* model) {
  const auto is_unused = [&](Index at) {
    return std::ranges::all_of(rows_, [&](Index row) { return records_.cell(row, at).empty(); });
  };
  least_width_ = most_width_;
  while (least_width_ > 1 && is_unused(least_width_ - 1)) --least_width_;
  const Index known = model == nullptr ? 0 : model->unnamed_columns;
  if (known > 0 && (least_width_ > known || most_width_ + 1 < known)) {
    throw InputError(
        fmt::format("line {}: the rows have {} cells, but the model's table had {} and no header; "
                    "give the same "
                    "columns in the same order, with or without the label",
                    line(0), least_width_, known));
  }
  std::vector<std::string> names;
  for (Index number = 1; number <= (known > 0 ? known : least_width_); ++number) {
    if (most_width_ < known && numbered_name(number) == model->label) continue;
    positions_.push_back(std::ssize(names));
    names.push_back(numbered_name(number));
  }
  names_ = NameIndex(names);
}

std::optional<Index> Grid::find(const std::string& name) const {
  if (const auto found = names_.find(name)) return found;
  if (!has_header()) return names_.find("column " + name);
  if (name.size() != 1) return std::nullopt;
  const auto same = std::ranges::find(names(), lower_case(name), lower_case);
  if (same == names().end()) return std::nullopt;
  return same - names().begin();
}

bool Grid::is_among(Index column, const std::vector<std::string>& names) const {
  return std::ranges::any_of(names, [&](const std::string& name) { return find(name) == column; });
}

Index Grid::column(const std::string& name, std::string_view role) const {
  if (const auto found = find(name)) return *found;
  const std::string problem = fmt::format("there is no column {} ({})", in_quotes(name), role);
  if (!has_header()) {
    throw InputError(fmt::format(
        "{}. Line {} is read as an example, so the columns are \"column 1\" to {}; add a row that "
        "names the columns, or set data.table.header to true if that line does",
        problem, start_line_, in_quotes(names().back())));
  }
  const std::vector<std::string_view> views(names().begin(), names().end());
  const std::optional<std::size_t> near = near_name(name, views);
  const std::string guess = near ? fmt::format("; did you mean {}?", in_quotes(views[*near])) : ".";
  throw InputError(fmt::format("{}{} The columns are {}", problem, guess, listed(names())));
}

}  // namespace lamina
