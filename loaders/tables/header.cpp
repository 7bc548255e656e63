#include "loaders/tables/header.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "loaders/names.hpp"
#include "loaders/tables/dialect.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

Index filled_cells(const Records& records, Index row) {
  return records.count_cells(row, [](std::string_view text) { return !text.empty(); });
}

Index different_cells(const Records& records, Index row) {
  std::set<std::string_view> seen{""};
  return records.count_cells(row, [&](std::string_view text) { return seen.insert(text).second; });
}

/// A header may start with # too, so such rows are comments only if a header follows them.
Index first_after_comments(const Records& records, Index rows) {
  Index row = 0;
  while (row < rows && records.cell(row, 0).starts_with('#')) ++row;
  const bool header_follows = row + 1 < rows && records.count_cells(row, is_number) == 0 &&
                              records.count_cells(row + 1, is_number) > 0;
  return header_follows && records.cell(0, 0) != "#" ? row : 0;
}

/// A title is a cell or two above rows that usually fill more.
Index first_after_titles(const Records& records, Index rows) {
  std::vector<Index> filled(rows);
  for (Index row = 0; row < rows; ++row) filled[row] = filled_cells(records, row);
  std::vector<Index> sorted = filled;
  std::ranges::sort(sorted);
  const Index usual = sorted[rows / 2];
  const Index width = usual_width(records, 0);
  for (Index row = first_after_comments(records, rows); row < rows; ++row) {
    const bool lacks_only_an_index =
        filled[row] + 1 == usual &&
        (records.cell(row, 0).empty() ||
         (filled[row] > 1 && records.width(row) + 1 == width && row + 1 < rows &&
          records.count_cells(row + 1, is_number) > 0));
    const bool is_title = filled[row] < usual && (filled[row] <= 2 || filled[row] * 2 <= usual);
    if (!is_title || lacks_only_an_index) return row;
  }
  return 0;
}

/// With no header to mark the start, an example with few cells filled must not pass for a title.
Index first_example(const Records& records, Index after_titles) {
  const Index width = usual_width(records, after_titles);
  Index row = after_titles;
  while (row > 0 && records.width(row - 1) == width &&
         records.count_cells(row - 1, is_number) > 0) {
    --row;
  }
  return row;
}

/// Such as "Size,Size,Price,Price" above the columns' own names.
bool names_groups(const Records& records, Index row) {
  if (row + 2 >= records.size() || records.count_cells(row + 1, is_number) > 0) return false;
  const Index names = different_cells(records, row + 1);
  return different_cells(records, row) < names && names == filled_cells(records, row + 1) &&
         records.count_cells(row, is_number) == 0 && records.count_cells(row + 2, is_number) > 0;
}

/// Dates and codes are alike in all but their digits.
bool differ_only_in_digits(std::string_view left, std::string_view right) {
  const auto pattern = [](char c) { return c >= '0' && c <= '9' ? '0' : c; };
  return std::ranges::count(left, '0', pattern) > 1 &&
         std::ranges::equal(left, right, {}, pattern, pattern);
}

/// How the cells of a table's first row compare with those below them.
struct Likeness {
  Index numbers_over_numbers = 0;
  Index words_over_numbers = 0;
  Index numbers_that_recur = 0;
  Index words_that_recur = 0;
  Index new_words_over_categories = 0;

  void add(std::string_view top, const std::vector<std::string_view>& below) {
    if (below.empty() || is_missing_marker(top) || is_infinity(top)) return;
    const bool recurs = std::ranges::count(below, top) > 0;
    const bool is_over_numbers = 2 * std::ranges::count_if(below, is_number) > std::ssize(below);
    // A word that comes again among numbers, as "3+" may, is one of their codes.
    if (is_over_numbers && (is_number(top) || !recurs)) {
      ++(is_number(top) ? numbers_over_numbers : words_over_numbers);
      numbers_that_recur += recurs ? 1 : 0;
    } else if (recurs || differ_only_in_digits(top, below.front())) {
      ++words_that_recur;
    } else if (4 * std::set(below.begin(), below.end()).size() <= below.size()) {
      ++new_words_over_categories;
    }
  }

  /// As an example with stray text among its numbers is.
  [[nodiscard]] bool is_half_like_an_example() const {
    return numbers_over_numbers > 0 && numbers_over_numbers + words_that_recur > words_over_numbers;
  }

  [[nodiscard]] bool is_like_an_example() const {
    if (words_over_numbers > 0 && numbers_over_numbers <= 3 * words_over_numbers) return false;
    return numbers_over_numbers + words_that_recur > new_words_over_categories;
  }
};

Likeness likeness_of(const Records& records, Index top) {
  std::vector<Index> rows;
  std::vector<Index> copies;
  for (Index row = top + 1; row < std::min(records.size(), top + sample_rows); ++row) {
    Index column = 0;
    const auto is_same = [&](std::string_view text) { return text == records.cell(top, column++); };
    (records.count_cells(row, is_same) < records.width(top) ? rows : copies).push_back(row);
  }
  // Joined files repeat their header, but seldom as often as a few categories repeat an example.
  // Nor do they repeat it twice at once, as a sorted table does.
  const bool are_many = copies.size() > 2 && 5 * copies.size() > rows.size();
  if (are_many || (copies.size() > 1 && copies[1] == top + 2)) rows.push_back(copies.front());
  Likeness likeness;
  for (Index column = 0; column < records.width(top); ++column) {
    std::vector<std::string_view> below;
    for (const Index row : rows) {
      const std::string_view text = records.cell(row, column);
      if (!is_missing_marker(text)) below.push_back(text);
    }
    likeness.add(records.cell(top, column), below);
  }
  return likeness;
}

std::vector<double> numbers_in_row(const Records& records, Index row) {
  std::vector<double> values;
  for (Index column = 0; row < records.size() && column < records.width(row); ++column) {
    const std::string_view text = records.cell(row, column);
    const auto value = parse_number(text, DecimalMark::point);
    if (const auto either = value ? value : parse_number(text, DecimalMark::comma)) {
      values.push_back(*either);
    }
  }
  return values;
}

bool are_in_order(const std::vector<double>& values) {
  return values.size() >= 2 &&
         (std::ranges::adjacent_find(values, std::greater_equal{}) == values.end() ||
          std::ranges::adjacent_find(values, std::less_equal{}) == values.end());
}

/// Whether a row's numbers are the steps of an axis: years, wavelengths, or the columns' numbers.
bool is_an_axis(const Records& records, Index row) {
  const std::vector<double> values = numbers_in_row(records, row);
  if (!are_in_order(values)) return false;
  const auto is_year = [](double v) { return v == std::floor(v) && v >= 1800 && v <= 2100; };
  const auto is_other_step = [&](double a, double b) { return b - a != values[1] - values[0]; };
  return values.size() >= 8 || std::ranges::all_of(values, is_year) ||
         (values.size() >= 3 && std::ranges::adjacent_find(values, is_other_step) == values.end());
}

TableStart judged(const Records& records, Index row) {
  const Likeness likeness = likeness_of(records, row);
  const bool is_alone = row + 1 == records.size() && records.count_cells(row, is_number) > 0;
  if (!likeness.is_like_an_example() && !is_alone) {
    return {.row = row,
            .is_doubtful = likeness.is_half_like_an_example() && !is_an_axis(records, row)};
  }
  const bool counts_from_0 = records.cell(row, 0) == "0" && records.cell(row, 1) == "1" &&
                             records.cell(row, 2) == "2";  // as pandas names columns
  const bool has_axis = is_an_axis(records, row) && !is_an_axis(records, row + 1) &&
                        likeness.numbers_that_recur < likeness.numbers_over_numbers;
  // Doses such as 1, 2, 5, 10 take uneven steps, so it takes a word that no example has.
  const bool has_uneven_axis =
      likeness.new_words_over_categories > 0 && likeness.numbers_over_numbers > 2 &&
      likeness.numbers_that_recur == 0 && are_in_order(numbers_in_row(records, row)) &&
      !are_in_order(numbers_in_row(records, row + 1));
  if ((counts_from_0 || has_axis || has_uneven_axis) && likeness.words_that_recur == 0) {
    return {.row = row, .is_doubtful = likeness.words_over_numbers == 0};
  }
  return {.row = first_example(records, row), .is_header = false};
}

struct NamedRow {
  Index row = 0;
  Index matches = 0;
};

NamedRow row_with_most_names(const Records& records, Index plain,
                             const std::vector<std::string>& expected) {
  const NameIndex names(expected);
  const auto matches_in = [&](Index row) {
    return records.count_cells(row, [&](auto text) { return names.find(std::string(text)); });
  };
  NamedRow best{plain, matches_in(plain)};
  for (Index row = 0; row < std::min(records.size(), sample_rows); ++row) {
    const Index matches = matches_in(row);
    // One match may be chance: a title or a cell that spells the label.
    const bool could_be_header =
        records.count_cells(row, is_number) == 0 &&
        filled_cells(records, row) > (row < plain ? 1 : filled_cells(records, plain));
    if (matches > best.matches && (matches > 1 || could_be_header)) best = {row, matches};
  }
  return best;
}

}  // namespace

TableStart find_start(const Records& records, const std::vector<std::string>& expected,
                      std::optional<bool> has_header) {
  const Index plain = first_after_titles(records, std::min(records.size(), sample_rows));
  if (has_header == false) return {.row = first_example(records, plain), .is_header = false};
  const NamedRow named = row_with_most_names(records, plain, expected);
  if (named.matches > 1) return {named.row};
  if (named.matches == 0 && names_groups(records, plain)) return {plain + 1};
  if (has_header) return {named.row};
  const TableStart start = judged(records, named.row);
  // A label that is a number counts the columns of a table with no header.
  if (named.matches == 0 || start.is_header || std::ranges::all_of(expected, is_number)) {
    return start;
  }
  return {.row = named.row, .is_doubtful = true};
}

bool has_row_names(const Records& records, Index header, bool may_be_cut_numbers) {
  const Index width = records.width(header) + 1;
  if (usual_width(records, header + 1) != width) return false;
  std::set<std::string_view> names;
  bool fills_last_cell = false;
  Index whole_numbers = 0;
  Index rises = 0;
  Index steps_of_one = 0;
  double before = 0;
  const Index end = std::min(records.size(), header + sample_rows);
  for (Index row = header + 1; row < end; ++row) {
    const std::string_view name = records.cell(row, 0);
    if (records.width(row) != width) continue;
    if (!names.insert(name).second) return false;
    fills_last_cell = fills_last_cell || !records.cell(row, width - 1).empty();
    const std::optional<double> number = parse_number(name, DecimalMark::point);
    whole_numbers += number ? 1 : 0;
    rises += number > before ? 1 : 0;
    steps_of_one += number == before + 1 ? 1 : 0;
    before = number.value_or(0);
  }
  const bool counts_rows = (steps_of_one >= 5 && 2 * steps_of_one > whole_numbers) ||
                           (rises >= 20 && rises == whole_numbers);
  const bool are_words = whole_numbers == 0 && names.size() >= 5;
  return fills_last_cell && (!may_be_cut_numbers || are_words || counts_rows);
}

}  // namespace lamina
