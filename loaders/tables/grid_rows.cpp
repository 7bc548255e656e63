// Which rows of a Grid are no examples: totals, units, notes and those of another width.

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "loaders/tables/extra_rows.hpp"
#include "loaders/tables/grid.hpp"

namespace lamina {

void Grid::settle_rows(const TableOptions& options) {
  settle_extra_rows(options.extra_rows.value_or(ExtraRows::error));
  settle_ragged_rows(options.ragged_rows.value_or(BadRows::error));
  std::ranges::sort(gaps_, {}, &Gap::line);
}

void Grid::settle_extra_rows(ExtraRows rule) {
  const std::vector<ExtraRow> found =
      stream_model_ == nullptr ? find_extra_rows(*this)
                               : find_extra_rows_in_stream(*this, *stream_model_, unit_rows_);
  unit_rows_ += std::ranges::count(found, units_or_headings, &ExtraRow::content);
  if (std::ssize(found) < rows()) gaps_ = std::exchange(closing_gaps_, {});
  if (found.empty()) return;
  if (rule == ExtraRows::error) {
    throw InputError(fmt::format(
        "line {}: the row ({}) seems to hold {}, and no example; set data.table.extra_rows to "
        "\"skip\" to leave out such rows, of which there are {}{}, or to \"keep\"",
        line(found[0].row), first_cells(rows_[found[0].row]), found[0].content, found.size(),
        stream_model_ == nullptr ? "" : " so far"));
  }
  std::vector<std::string_view> said;
  for (const auto& [row, content] : found) {
    if (std::ranges::count(said, content) > 0) continue;
    said.push_back(content);
    tally(fmt::format("rows that seem to hold {}, {} (data.table.extra_rows)", content,
                      rule == ExtraRows::skip ? "left out" : "kept"),
          std::ranges::count(found, content, &ExtraRow::content),
          fmt::format("the first is line {} ({})", line(row), first_cells(rows_[row])));
  }
  if (rule == ExtraRows::keep) return;
  leave_gaps_for(found);
  std::vector<Index> rows(found.size());
  std::ranges::transform(found, rows.begin(), &ExtraRow::row);
  drop_rows(rows);
}

void Grid::leave_gaps_for(const std::vector<ExtraRow>& found) {
  for (Index n = 0; n < std::ssize(found); ++n) {
    const auto& [row, content] = found[n];
    if (content == units_or_headings) continue;
    const bool is_below_examples = rows() - row == std::ssize(found) - n;
    (is_below_examples ? closing_gaps_ : gaps_).push_back({row_in_file(row), line(row)});
    if (!is_below_examples) continue;
    for (Index at = 0; at < records_.width(rows_[row]); ++at) {
      closing_records_.add_cell(records_.written(rows_[row], at));
    }
    closing_records_.end_row(line(row));
  }
}

void Grid::settle_ragged_rows(BadRows rule) {
  std::vector<Index> ragged;
  for (Index row = 0; row < rows(); ++row) {
    if (is_ragged(row)) ragged.push_back(row);
  }
  if (ragged.empty()) return;
  if (rule == BadRows::error || (std::ssize(ragged) == rows() && stream_model_ == nullptr))
    throw InputError(why_ragged(ragged[0]));
  tally("rows with too many or too few cells, left out (data.table.ragged_rows)",
        std::ssize(ragged),
        fmt::format("the first is line {}, which has {} and not {}", line(ragged[0]),
                    written_cells(ragged[0]), least_width_));
  ragged_rows_ += std::ssize(ragged);
  for (const Index row : ragged) gaps_.push_back({row_in_file(row), line(row)});
  drop_rows(ragged);
}

Index Grid::written_cells(Index row) const {
  Index cells = records_.width(rows_[row]);
  while (cells > most_width_ && records_.cell(rows_[row], cells - 1).empty()) --cells;
  return cells;
}

bool Grid::is_ragged(Index row) const {
  const Index cells = written_cells(row);
  return cells < least_width_ || cells > most_width_;
}

std::string Grid::why_ragged(Index row) const {
  const Index cells = written_cells(row);
  const auto next = std::ranges::lower_bound(positions_, cells);
  const std::string remedy =
      cells < least_width_ && next != positions_.end()
          ? fmt::format("add the cell for {}", in_quotes(names()[next - positions_.begin()]))
          : "put a cell that holds the separator in double quotes";
  const std::string others = has_header() && row_name_cells_ == 0
                                 ? fmt::format("the header on line {} has", start_line_)
                                 : "most have";
  return fmt::format(
      "line {}, column {}: the row has {} cells, but {} {}; {}, or set data.table.ragged_rows to "
      "\"skip\"",
      line(row), std::min(cells, most_width_) + 1, cells, others, least_width_, remedy);
}

void Grid::drop_rows(const std::vector<Index>& rows) {
  if (std::ssize(rows) == this->rows() && stream_model_ == nullptr) {
    throw InputError(fmt::format("no row is left as an example: {}", notes_.back()));
  }
  constexpr std::uint32_t dropped = std::numeric_limits<std::uint32_t>::max();
  for (const Index row : rows) rows_[row] = dropped;
  std::erase(rows_, dropped);
}

}  // namespace lamina
