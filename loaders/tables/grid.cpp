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
#include "loaders/tables/extra_rows.hpp"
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

std::string numbered_name(Index number) { return fmt::format("column {}", number); }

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

std::string first_cells(const Records& records, Index row) {
  std::vector<std::string> cells;
  for (Index at = 0; at < records.width(row) && cells.size() < 3; ++at) {
    if (!records.cell(row, at).empty()) cells.emplace_back(records.cell(row, at));
  }
  return listed(cells);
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

void Grid::settle_rows(const TableOptions& options) {
  settle_extra_rows(options.extra_rows.value_or(ExtraRows::error));
  settle_ragged_rows(options.ragged_rows.value_or(BadRows::error));
  std::ranges::sort(gaps_, {}, &Gap::line);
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
                         start_.row, records_.line(0), first_cells(records_, 0)));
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
                    line, first_cells(records_, start_.row)));
  }
}

void Grid::note_row_names() {
  if (row_name_cells_ == 0 || rows() == 0) return;
  tally("the header is one cell short, so each row's first cell is its name, and is left out",
        rows(),
        fmt::format("the first is {} on line {}", in_quotes(records_.cell(rows_[0], 0)), line(0)));
}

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
        line(found[0].row), first_cells(records_, rows_[found[0].row]), found[0].content,
        found.size(), stream_model_ == nullptr ? "" : " so far"));
  }
  std::vector<std::string_view> said;
  for (const auto& [row, content] : found) {
    if (std::ranges::count(said, content) > 0) continue;
    said.push_back(content);
    tally(fmt::format("rows that seem to hold {}, {} (data.table.extra_rows)", content,
                      rule == ExtraRows::skip ? "left out" : "kept"),
          std::ranges::count(found, content, &ExtraRow::content),
          fmt::format("the first is line {} ({})", line(row), first_cells(records_, rows_[row])));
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

std::vector<std::string> Grid::written_on(Index line, const std::vector<Index>& columns) const {
  const Records& records = records_.row_on(line) ? records_ : closing_records_;
  const Index record = records.row_on(line).value();
  std::vector<std::string> cells;
  cells.reserve(columns.size());
  for (const Index column : columns)
    cells.emplace_back(records.written(record, positions_[column]));
  return cells;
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

std::optional<Index> Grid::find(const std::string& name) const {
  if (const auto found = names_.find(name)) return found;
  if (!has_header()) return names_.find("column " + name);
  if (name.size() != 1) return std::nullopt;
  const auto same = std::ranges::find(names(), lower_case(name), lower_case);
  if (same == names().end()) return std::nullopt;
  return same - names().begin();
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
