#include "loaders/tables/split_keys.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loaders/tables/cell_tally.hpp"
#include "loaders/tables/dates.hpp"
#include "loaders/tables/number.hpp"
#include "loaders/tables/row_groups.hpp"

namespace lamina {
namespace {

/// For each row. It is unset if the cell has none.
using RowTimes = std::vector<std::optional<double>>;

bool lacks_time(const Sheet& sheet, Index row, Index column) {
  return sheet.is_empty(row, column) || is_missing_marker(sheet.text(row, column));
}

/// Numbers such as 2019.5 and 20190105 are in the order of their times, but 01.2019 is a month.
bool are_times_numbers(const Sheet& sheet, Index column) {
  Index numbers = 0;
  Index others = 0;
  bool has_month = false;
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (lacks_time(sheet, row, column)) continue;
    const std::string_view text = sheet.text(row, column);
    has_month = has_month || (text.size() == 7 && text[0] == '0' && text[2] == '.');
    ++(sheet.number(row, column) ? numbers : others);
  }
  return numbers >= others && !(has_month && holds_dates(sheet, {&column, 1}));
}

RowTimes times_from_numbers(const Sheet& sheet, Index column) {
  RowTimes times(sheet.rows());
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (lacks_time(sheet, row, column)) continue;
    times[row] = sheet.number(row, column);
    if (times[row]) continue;
    sheet.fail(row, column,
               fmt::format("{} is not a number like the other times; correct it, or list it in "
                           "data.table.missing",
                           in_quotes(sheet.text(row, column))));
  }
  return times;
}

RowTimes times_from_dates(const Sheet& sheet, Index column) {
  std::vector<Index> dated;
  std::vector<Index> undated;
  for (Index row = 0; row < sheet.rows(); ++row) {
    (lacks_time(sheet, row, column) ? undated : dated).push_back(row);
  }
  std::optional<Sheet> rest;  // since NA would be refused as a date
  if (!undated.empty()) rest.emplace(sheet).drop_rows(undated);
  const Dates dates = read_dates(rest ? *rest : sheet, {&column, 1}, std::nullopt);
  RowTimes times(sheet.rows());
  for (std::size_t i = 0; i < dated.size(); ++i) {
    if (const std::optional<Date>& date = dates.cells[i]) {
      times[dated[i]] =
          static_cast<double>((date->local - date->offset).time_since_epoch().count());
    }
  }
  return times;
}

std::vector<Index> time_keys(const Sheet& sheet, Index column, CellTally& empty) {
  const RowTimes times = are_times_numbers(sheet, column) ? times_from_numbers(sheet, column)
                                                          : times_from_dates(sheet, column);
  std::vector<double> different;
  for (const std::optional<double>& time : times) {
    if (time) different.push_back(*time);
  }
  std::ranges::sort(different);
  different.erase(std::ranges::unique(different).begin(), different.end());
  const RowGroups examples(sheet);
  std::vector<Index> keys(examples.size(), SplitKeys::no_time);
  for (Index example = 0; example < examples.size(); ++example) {
    for (const Index row : examples[example]) {
      if (const std::optional<double>& time = times[row]) {
        const Index place = std::ranges::lower_bound(different, *time) - different.begin();
        keys[example] = std::max(keys[example], place);
      }
    }
    if (keys[example] == SplitKeys::no_time) empty.add(sheet, examples[example].front(), column);
  }
  return keys;
}

std::vector<Index> group_keys(const Sheet& sheet, Index column, CellTally& empty) {
  const RowGroups examples(sheet);
  NameIndex names;
  std::vector<Index> keys(examples.size(), -1);
  for (Index example = 0; example < examples.size(); ++example) {
    for (const Index row : examples[example]) {
      if (sheet.is_empty(row, column)) continue;
      const Index group = names.intern(sheet.category(row, column));
      if (keys[example] >= 0 && keys[example] != group) {
        sheet.fail(row, column,
                   fmt::format("the series {} is in the group {} here, but in {} before; give all "
                               "its rows one group",
                               in_quotes(examples.id(example)), in_quotes(sheet.text(row, column)),
                               in_quotes(names.names()[keys[example]])));
      }
      keys[example] = group;
    }
  }
  Index next = std::ssize(names.names());
  for (Index example = 0; example < examples.size(); ++example) {
    if (keys[example] >= 0) continue;
    keys[example] = next++;
    empty.add(sheet, examples[example].front(), column);
  }
  return keys;
}

std::vector<Index> keys_of_split(const Sheet& sheet, const std::optional<DataSource>& source,
                                 std::string_view set, std::vector<std::string>& notes) {
  const std::string name = split_column(source);
  if (!source || name.empty()) return {};
  const bool is_time = !source->time.empty();
  const Index column =
      sheet.column(name, fmt::format("data.{}.{}", set, is_time ? "time" : "group"));
  CellTally empty;
  std::vector<Index> keys =
      is_time ? time_keys(sheet, column, empty) : group_keys(sheet, column, empty);
  empty.report(is_time ? "examples with no time, which the split by time leaves in training"
                       : "examples with no group, which the split takes as a group each",
               notes);
  return keys;
}

}  // namespace

SplitKeys read_split_keys(const Sheet& sheet, const DataConfig& data) {
  SplitKeys keys;
  keys.test = keys_of_split(sheet, data.test, "test", keys.notes);
  keys.validation = keys_of_split(sheet, data.validation, "validation", keys.notes);
  keys.notes.erase(std::ranges::unique(keys.notes).begin(), keys.notes.end());
  return keys;
}

std::vector<Index> groups_kept_together(const Sheet& sheet, const DataConfig& data) {
  if (!data.validation || data.validation->group.empty()) return {};
  return read_split_keys(sheet, data).validation;
}

}  // namespace lamina
