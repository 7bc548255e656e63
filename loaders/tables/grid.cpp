#include "loaders/tables/grid.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

#include "core/interruption.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/tables/dialect.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

/// In a table of one column, a text may hold any separator, and a text or a forecast's value may be
/// empty.
Dialect dialect_for(std::string_view text, const TableOptions& options,
                    const TablePreprocessing* model) {
  Dialect dialect = find_dialect(text, options.separator);
  const bool takes_only_text =
      model != nullptr && model->columns.size() == 1 && model->columns[0].text;
  if (!takes_only_text && !options.forecast) return dialect;
  const Records sample = parse_records(text, dialect, sample_rows).records;
  if (sample.size() == 0 || sample.width(0) > 1) return dialect;
  if (takes_only_text && !options.separator && sample.cell(0, 0) == model->columns[0].name) {
    constexpr char unit_separator = '\x1f';  // which no typed text has
    return {.separator = unit_separator, .keeps_empty_cell = true};
  }
  dialect.keeps_empty_cell = usual_width(sample, 0) == 1;
  return dialect;
}

/// A table for a model that had no header has none either, unless it spells out the model's names.
TableStart start_for(const Records& records, const TableOptions& options,
                     const std::vector<std::string>& expected, const TablePreprocessing* model) {
  TableStart start = find_start(records, expected, options.header);
  if (model == nullptr || model->unnamed_columns == 0 || options.header == true) return start;
  const std::set<std::string_view> names(expected.begin(), expected.end());
  const auto is_expected = [&](std::string_view text) { return names.contains(text); };
  if (start.is_header && records.count_cells(start.row, is_expected) > 0) return start;
  start = find_start(records, expected, false);
  // A row whose numbers are all missing would pass for a title.
  while (start.row > 0 && records.width(start.row - 1) == records.width(start.row)) --start.row;
  return start;
}

/// R puts its row names in double quotes, which no half of a number has.
bool line_starts_with_quote(std::string_view text, Index line) {
  for (; line > 1 && !text.empty(); --line) {
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  }
  return text.starts_with('"');
}

bool has_reached_rows(const Records& records, const TableOptions& options,
                      const std::vector<std::string>& expected, const TablePreprocessing& model) {
  if (records.size() == sample_rows) return true;
  if (records.size() == 0) return false;
  const TableStart start = start_for(records, options, expected, &model);
  const Index last = records.size() - 1;
  if (start.is_header && start.row == last) return false;
  const NameIndex names(expected);
  const auto is_name = [&](std::string_view cell) { return names.find(std::string(cell)); };
  if (start.is_header && records.count_cells(start.row, is_name) > 0) return true;
  if (model.unnamed_columns > 0) return records.width(last) + 1 >= model.unnamed_columns;
  // The header is wrong or missing, and whoever waits for an answer should hear that at once.
  return records.width(last) >= std::ssize(model.columns) &&
         records.count_cells(last, is_number) > 0;
}

void check_frame(const Frame& frame) {
  if (frame.columns.empty()) throw InputError("the row names no column; give each with its cell");
  if (frame.rows < 1) throw InputError("there are no rows; give at least one");
  if (std::ssize(frame.columns) > limits::table_columns) {
    throw InputError(
        fmt::format("past the limit of {} columns; give fewer", limits::table_columns));
  }
  // Each cell counts as at least its separator would.
  check_table_size(std::min<std::size_t>(frame.rows, limits::table_bytes + 1) *
                   frame.columns.size());
}

}  // namespace

std::optional<ParsedText> start_without_rows(std::string_view text, const TableOptions& options,
                                             const std::vector<std::string>& expected,
                                             const TablePreprocessing& model) {
  ParsedText parsed =
      parse_records(text, dialect_for(text, options, &model), sample_rows, {.is_open_ended = true});
  if (parsed.bad_line || has_reached_rows(parsed.records, options, expected, model))
    return std::nullopt;
  return parsed;
}

Grid::Grid(const TableText& text, const TableOptions& options,
           const std::vector<std::string>& expected, const TablePreprocessing* model)
    : dialect_(dialect_for(text.text, options, model)),
      stream_model_(text.is_open_ended ? model : nullptr) {
  parse(text);
  if (records_.size() == 0) throw InputError("the file is empty; give a header and some rows");
  start_ = start_for(records_, options, expected, model);
  start_line_ = records_.line(start_.row);
  const Index first = start_.row + (has_header() ? 1 : 0);
  first_record_in_file_ = -first;
  if (first == records_.size()) throw InputError("there are no rows below the header; add some");
  const bool may_be_cut_numbers =
      separator() == ',' && !line_starts_with_quote(text.text, records_.line(first));
  if (has_header() && has_row_names(records_, start_.row, may_be_cut_numbers)) row_name_cells_ = 1;
  most_width_ =
      has_header() ? records_.width(start_.row) + row_name_cells_ : usual_width(records_, first);
  list_rows(first, text.text.size());
  if (model == nullptr || has_header() || model->unnamed_columns == 0 || first > 0) note_start();
  note_row_names();
  if (has_header()) {
    find_widths(options.ragged_rows.has_value());
    name_columns(stream_model_ != nullptr ? expected : std::vector<std::string>());
  } else {
    number_columns(model);
  }
  settle_rows(options);
}

Grid::Grid(const Frame& frame) : first_record_in_file_(-1) {
  check_frame(frame);
  for (const FrameColumn& column : frame.columns) {
    records_.add_cell(column.name);
    is_numeric_.push_back(column.is_numeric);
  }
  records_.end_row(0, /*keeps_empty=*/true);
  std::size_t bytes = 0;
  for (Index row = 0; row < frame.rows; ++row) {
    allow_interruption();
    for (const FrameColumn& column : frame.columns) {
      const std::string cell = column.cell(row);
      check_table_size(bytes += cell.size() + 1);
      records_.add_cell(cell);
    }
    records_.end_row(row + 1, /*keeps_empty=*/true);
  }
  least_width_ = most_width_ = records_.width(0);
  list_rows(1, bytes);
  name_columns();
}

void Grid::read_next(const TableText& text, const TableOptions& options) {
  is_continued_ = true;
  first_record_in_file_ += records_.size();
  gaps_.clear();
  if (closing_gaps_.empty()) closing_records_ = {};
  parse(text);
  list_rows(0, text.text.size());
  note_row_names();
  note_unread_cells();
  settle_rows(options);
}

void Grid::parse(const TableText& text) {
  constexpr Index all = std::numeric_limits<Index>::max();
  const TextPlace place{next_line_, text.is_open_ended};
  ParsedText parsed = parse_records(text.text, dialect_, all, place);
  std::vector<Index> hiding = rows_that_hide_rows(parsed.records, separator());
  if (!hiding.empty() && separator() == '\t') {
    dialect_.cells_span_lines = false;
    parsed = parse_records(text.text, dialect_, all, place);
    hiding.clear();
  }
  if (parsed.bad_line) {
    throw InputError(fmt::format(
        "line {}: a double quote opens a cell and is never closed; put a cell that holds one in "
        "double quotes, and double those inside it",
        *parsed.bad_line));
  }
  records_ = std::move(parsed.records);
  bytes_read_ = parsed.bytes;
  next_line_ = parsed.next_line;
  if (dialect_.keeps_empty_cell) note_empty_lines();
  if (!parsed.loose_lines.empty()) {
    tally("rows with a bare double quote, read as text", std::ssize(parsed.loose_lines),
          fmt::format("the first is line {}", parsed.loose_lines.front()));
  }
  if (!hiding.empty()) {
    tally("quoted cells whose lines look like rows, each read as one cell", std::ssize(hiding),
          fmt::format("the first starts on line {}", records_.line(hiding.front())));
  }
}

void Grid::tally(const std::string& what, Index count, std::string first) {
  if (count == 0) return;
  const auto [place, is_new] =
      tallies_.try_emplace(what, Tally{notes_.size(), 0, std::move(first)});
  if (is_new) notes_.emplace_back();
  Tally& sum = place->second;
  sum.count += count;
  notes_[sum.note] = fmt::format("{}: {}; {}", what, sum.count, sum.first);
}

void Grid::list_rows(Index first, std::size_t bytes) {
  rows_.resize(records_.size() - first);
  std::iota(rows_.begin(), rows_.end(), first);
  // Short rows cost little text, but each of their cells is visited as though it were there.
  if (rows_.size() * most_width_ > std::max(16 * bytes, limits::mebibyte)) {
    throw InputError(fmt::format("line {}: most rows lack most of these {} columns; delete those",
                                 start_line_, most_width_));
  }
}

void Grid::note_empty_lines() {
  Index count = 0;
  Index first = 0;
  for (Index row = 0; row < records_.size(); ++row) {
    const Index line = records_.line(row);
    const Index next =
        std::exchange(line_after_row_, line + std::ranges::count(records_.cell(row, 0), '\n') + 1);
    if (next == 0) continue;
    if (count == 0) first = next;
    count += line - next;
  }
  tally("empty lines, which are not taken as rows", count,
        fmt::format(R"(the first is line {}; write "" for an empty cell)", first));
}

/// A column with no heading that the first rows of a stream left empty is none of the grid's.
void Grid::note_unread_cells() {
  for (Index at = row_name_cells_; at < most_width_; ++at) {
    if (std::ranges::binary_search(positions_, at)) continue;
    const auto is_filled = [&](Index record) { return !records_.cell(record, at).empty(); };
    const auto first = std::ranges::find_if(rows_, is_filled);
    if (first == rows_.end()) continue;
    tally("cells in a column that has no heading and was empty at first, passed over",
          std::ranges::count_if(rows_, is_filled),
          fmt::format("the first is at line {}, column {}", records_.line(*first), at + 1));
  }
}

void Grid::note_start() {
  const Index line = records_.line(start_.row);
  if (start_.row > 0) {
    add_note(fmt::format("rows above the table, left out: {}; the first is line {} ({})",
                         start_.row, records_.line(0), first_cells(0)));
  }
  if (!has_header()) {
    add_note(
        fmt::format("there is no header, so line {} is an example and the columns go by number; "
                    "data.table.header says otherwise",
                    line));
  } else if (start_.is_doubtful) {
    add_note(
        fmt::format("line {} ({}) is taken as the header, but could be an example; if it is, set "
                    "data.table.header to false",
                    line, first_cells(start_.row)));
  }
}

void Grid::note_row_names() {
  if (row_name_cells_ == 0 || rows() == 0) return;
  tally("the header is one cell short, so each row's first cell is its name, and is left out",
        rows(),
        fmt::format("the first is {} on line {}", in_quotes(records_.cell(rows_[0], 0)), line(0)));
}

std::vector<std::string> Grid::written_on(Index line, const std::vector<Index>& columns) const {
  const Records& records = records_.row_on(line) ? records_ : closing_records_;
  const Index record = records.row_on(line).value();
  std::vector<std::string> cells;
  cells.reserve(columns.size());
  for (const Index column : columns)
    cells.emplace_back(records.written(record, positions_[column]));
  return cells;
}

std::string Grid::first_cells(Index record) const {
  std::vector<std::string> cells;
  for (Index at = 0; at < records_.width(record) && cells.size() < 3; ++at) {
    if (!records_.cell(record, at).empty()) cells.emplace_back(records_.cell(record, at));
  }
  return listed(cells);
}

std::string Grid::place(Index row) const {
  return is_frame() ? fmt::format("row {}", row_in_file(row)) : fmt::format("line {}", line(row));
}

std::string Grid::place(Index row, Index column) const {
  const std::string name = in_quotes(names()[column]);
  if (is_frame() && records_.size() == 2) return fmt::format("column {}", name);
  if (is_frame()) return fmt::format("{}, column {}", place(row), name);
  if (!has_header()) return fmt::format("line {}, {}", line(row), names()[column]);
  return fmt::format("line {}, column {} ({})", line(row), positions_[column] + 1, name);
}

void Grid::fail(Index row, Index column, std::string_view problem) const {
  throw InputError(fmt::format("{}: {}", place(row, column), problem));
}

}  // namespace lamina
