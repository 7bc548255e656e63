#include "loaders/tables/sheet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "core/encoding.hpp"
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/tables/dialect.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

std::string read_text(const std::filesystem::path& path, const std::string& encoding) {
  InputFile file(path);
  if (file.size() > limits::table_bytes) {
    throw InputError(fmt::format("it is past the limit of {} for a table; give fewer rows",
                                 format_bytes(limits::table_bytes)));
  }
  const std::string bytes = file.read_up_to(limits::table_bytes);
  for (const std::string_view archive : {"PK\x03\x04", "\xd0\xcf\x11\xe0", "\x1f\x8b"}) {
    if (!bytes.starts_with(archive)) continue;
    throw InputError("this is a workbook or an archive; save the table in it as CSV");
  }
  std::string text = to_utf8(bytes, encoding,
                             "save the table as CSV UTF-8, or set data.table.encoding to its "
                             "encoding, such as windows-1252");
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        "it holds zero bytes, so it is not text, or is UTF-16 with no byte-order mark; save the "
        "table as CSV UTF-8");
  }
  return text;
}

/// How many cells are numbers with only one of the two marks.
struct MarkVotes {
  Index point = 0;
  Index comma = 0;
  Index words = 0;

  void add(std::string_view text) {
    if (text.find_first_of(".,") == std::string_view::npos) return;
    const bool with_point = parse_number(text, DecimalMark::point).has_value();
    const bool with_comma = parse_number(text, DecimalMark::comma).has_value();
    if (with_point != with_comma) ++(with_point ? point : comma);
    if (!with_point && !with_comma) ++words;
  }

  [[nodiscard]] std::optional<DecimalMark> winner() const {
    if (point == comma || words > point + comma) return std::nullopt;
    return point > comma ? DecimalMark::point : DecimalMark::comma;
  }
};

}  // namespace

Sheet::Sheet(const std::filesystem::path& path, const TableOptions& options,
             const std::vector<std::string>& expected) {
  const std::string text = read_text(path, options.encoding);
  const char separator = options.separator ? options.separator->at(0) : find_separator(text);
  ParsedText parsed = parse_records(text, separator, std::numeric_limits<Index>::max());
  if (parsed.bad_line) {
    throw InputError(fmt::format(
        "line {}: a double quote is out of place or never closed; put a cell that holds one in "
        "double quotes, and double those inside it",
        *parsed.bad_line));
  }
  records_ = std::move(parsed.records);
  if (records_.size() == 0) throw InputError("the file is empty; give a header and some rows");
  const Index header = find_header(records_, expected);
  first_row_ = header + 1;
  if (rows() == 0) throw InputError("there are no rows below the header; add some");
  check_widths(header);
  name_columns(header);
  // Only cells with no heading may be left out, but each is visited as though it were there.
  if (rows() * columns() > std::max<Index>(16 * std::ssize(text), limits::mebibyte)) {
    throw InputError(
        fmt::format("line {}: most of the {} columns have no heading, and most rows lack them; "
                    "delete those columns",
                    records_.line(header), columns()));
  }
  marks_.assign(columns(), options.decimal);
  if (!options.decimal) find_decimal_marks(separator);
}

Sheet::Sheet(const std::map<std::string, std::string>& row) : first_row_(1) {
  for (const auto& item : row) records_.add_cell(item.first);
  records_.end_row(0);
  if (records_.size() == 0) throw InputError("the row names no column; give each with its cell");
  for (const auto& item : row) records_.add_cell(item.second);
  records_.add_cell("kept");  // past the last column, because a row of empty cells would be dropped
  records_.end_row(0);
  name_columns(0);
  marks_.assign(columns(), DecimalMark::point);
}

/// A spreadsheet may pad some rows with empty cells, so only a missing or an extra value counts.
void Sheet::check_widths(Index header) const {
  const Index width = records_.width(header);
  Index named = width;
  while (records_.cell(header, named - 1).empty()) --named;
  for (Index row = first_row_; row < records_.size(); ++row) {
    Index cells = records_.width(row);
    while (cells > width && records_.cell(row, cells - 1).empty()) --cells;
    if (cells >= named && cells <= width) continue;
    const std::string remedy = cells < named
                                   ? fmt::format("add the cell for {}, or delete the row",
                                                 in_quotes(records_.cell(header, cells)))
                                   : "put a cell that holds the separator in double quotes";
    throw InputError(fmt::format(
        "line {}, column {}: the row has {} cells, but the header on line {} has {}; {}",
        records_.line(row), std::min(cells, width) + 1, cells, records_.line(header), named,
        remedy));
  }
}

void Sheet::name_columns(Index header) {
  const Index width = records_.width(header);
  std::vector<bool> is_used(width);
  for (Index row = header; row < records_.size(); ++row) {
    for (Index at = 0; at < std::min(width, records_.width(row)); ++at) {
      if (!records_.cell(row, at).empty()) is_used[at] = true;
    }
  }
  std::vector<std::string> names;
  std::map<std::string, Index> seen;
  for (Index at = 0; at < width; ++at) {
    if (!is_used[at]) continue;
    std::string name(records_.cell(header, at));
    if (name.empty()) name = fmt::format("column {}", names.size() + 1);
    if (const auto [earlier, is_new] = seen.emplace(name, at); !is_new) {
      throw InputError(fmt::format("line {}: columns {} and {} are both named {}; rename one",
                                   records_.line(header), earlier->second + 1, at + 1,
                                   in_quotes(name)));
    }
    names.push_back(std::move(name));
    positions_.push_back(at);
  }
  names_ = NameIndex(names);
}

/// A column decides for itself if it can, and else follows the others.
void Sheet::find_decimal_marks(char separator) {
  std::vector<MarkVotes> votes(columns());
  for (Index row = 0; row < rows(); ++row) {
    for (Index column = 0; column < columns(); ++column) votes[column].add(text(row, column));
  }
  std::ranges::transform(votes, marks_.begin(), &MarkVotes::winner);
  const bool has_points = std::ranges::count(marks_, std::optional(DecimalMark::point)) > 0;
  const bool has_commas = std::ranges::count(marks_, std::optional(DecimalMark::comma)) > 0;
  for (Index column = 0; column < columns(); ++column) {
    if (marks_[column] || (has_points && has_commas)) continue;
    if (has_points || has_commas) {
      marks_[column] = has_points ? DecimalMark::point : DecimalMark::comma;
      continue;
    }
    // With no comma in the column and no semicolons, 1.234 is what it seems to be.
    bool is_plain = separator != ';';
    for (Index row = 0; is_plain && row < rows(); ++row) {
      is_plain = text(row, column).find(',') == std::string_view::npos;
    }
    if (is_plain) marks_[column] = DecimalMark::point;
  }
}

std::optional<Index> Sheet::find(const std::string& name) const {
  if (const auto found = names_.find(name); found || name.size() != 1) return found;
  const auto same = std::ranges::find(names(), lower_case(name), lower_case);
  if (same == names().end()) return std::nullopt;
  return same - names().begin();
}

Index Sheet::column(const std::string& name, std::string_view role) const {
  if (const auto found = find(name)) return *found;
  const std::vector<std::string_view> views(names().begin(), names().end());
  throw InputError(fmt::format("there is no column {} ({}); did you mean {}? The columns are {}",
                               in_quotes(name), role, in_quotes(views[nearest(name, views)]),
                               listed(names())));
}

std::optional<double> Sheet::number(Index row, Index column) const {
  const std::string_view cell = text(row, column);
  if (const auto mark = marks_[column]) return parse_number(cell, *mark);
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

std::string Sheet::category(Index row, Index column) const {
  const std::string_view cell = text(row, column);
  const auto mark = marks_[column];
  if (mark && cell.find_first_of(".,") != std::string_view::npos) {
    if (const auto value = parse_number(cell, *mark)) return fmt::to_string(*value);
  }
  return std::string(cell);
}

void Sheet::fail(Index row, Index column, std::string_view problem) const {
  const std::string name = in_quotes(names()[column]);
  if (line(row) == 0) throw InputError(fmt::format("column {}: {}", name, problem));
  throw InputError(
      fmt::format("line {}, column {} ({}): {}", line(row), positions_[column] + 1, name, problem));
}

}  // namespace lamina
