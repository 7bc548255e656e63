#include "training/propose/column_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>
#include <set>

#include "core/limits.hpp"
#include "loaders/characters.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/categories.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/dates.hpp"
#include "loaders/tables/number.hpp"
#include "loaders/tables/row_groups.hpp"
#include "loaders/tables/tokens.hpp"

namespace lamina::training {
namespace {

constexpr Index most_useful_categories = 2000;
/// More different numbers than this are amounts, and not codes or grades.
constexpr Index most_codes = 12;
/// Versions such as 3.1 and 3.10 come in no more values than this.
constexpr Index most_versions = 50;

bool is_whole(double value) { return value == std::floor(value); }

/// How many cells of each kind a column has.
struct Census {
  Index numbers = 0;
  /// Infinities, and signs for a missing value that not every reader knows.
  Index odd_markers = 0;
  Index words = 0;
  /// Each stops growing once it has more than `most_versions`.
  std::set<std::string_view> different_numbers;
  std::set<std::string_view> different_words;

  Census(const Sheet& sheet, Index column, std::string_view unit) {
    const auto keep = [](std::set<std::string_view>& some, std::string_view text) {
      if (std::ssize(some) <= most_versions) some.insert(text);
    };
    for (Index row = 0; row < sheet.rows(); ++row) {
      if (sheet.lacks_number(row, column)) continue;
      const std::string_view text = sheet.text(row, column);
      if (is_number(text) || (!unit.empty() && split_unit(text).unit == unit)) {
        ++numbers;
        keep(different_numbers, text);
      } else if (is_missing_marker(text) || is_infinity(text)) {
        ++odd_markers;
      } else {
        ++words;
        keep(different_words, text);
      }
    }
  }

  [[nodiscard]] Index filled() const { return numbers + odd_markers + words; }
  [[nodiscard]] bool has_many_numbers() const {
    const Index different = std::ssize(different_numbers);
    return different > most_codes || 2 * different > numbers;
  }
  /// Words among amounts are gaps in them. Among a few codes they are codes too, as "5+" is.
  [[nodiscard]] bool suggests_numbers() const {
    if (words == 0) return numbers > 0 && 3 * numbers >= odd_markers;
    if (!has_many_numbers()) return 50 * words < numbers || (words == 1 && numbers > 1);
    return 4 * words <= numbers ||
           (different_words.size() <= 3 && std::ssize(different_numbers) > most_codes &&
            3 * numbers >= words + odd_markers);
  }
};

/// In rising order, without repeats.
std::vector<double> different_values(std::vector<double> values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

/// A few rows may have been left out.
bool counts_rows(const std::vector<double>& values) {
  if (values.size() < 20) return false;
  const bool are_years = values.front() >= 1700 && values.back() <= 2100;
  return !are_years && std::ranges::adjacent_find(values, std::greater_equal{}) == values.end() &&
         values.back() - values.front() < 1.02 * static_cast<double>(values.size());
}

/// A negative number far below all the others, which is made of nines, or is round and recurs.
std::optional<double> sentinel_among(const std::vector<double>& values,
                                     const std::vector<double>& different) {
  constexpr double nines[] = {-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999};
  if (different.size() < 3 || different[0] > -99 || different[1] < different[0] / 3) return {};
  const double least = different[0];
  const bool recurs =
      is_whole(least / 100) && std::ssize(different) > most_versions &&
      std::ranges::count(values, least) >= std::max<Index>(5, std::ssize(values) / 100);
  return recurs || std::ranges::count(nines, least) > 0 ? std::optional(least) : std::nullopt;
}

void survey_numbers(const Sheet& sheet, Index column, ColumnSurvey& survey) {
  std::vector<double> values;
  for (Index row = 0; row < sheet.rows(); ++row) {
    if (const std::optional<double> value = sheet.number(row, column)) values.push_back(*value);
  }
  const std::vector<double> different = different_values(values);
  survey.is_constant = different.size() == 1;
  survey.sentinel = sentinel_among(values, different);
  if (!std::ranges::all_of(different, is_whole)) return;
  // Without a header, the first column has the name that an index would have with one.
  const bool is_named_so = sheet.has_header() && is_named_like_an_id(sheet.names()[column]);
  const bool is_id = is_named_so && 2 * std::ssize(different) > sheet.rows();
  survey.only_counts_rows = !is_id && counts_rows(values);
  if (is_id || survey.only_counts_rows) survey.reason_to_ignore = "looks like an id";
}

bool mostly_match(const std::vector<SpellingGroup>& groups, const std::regex& pattern) {
  const auto matches = [&](const SpellingGroup& group) {
    return group[0].text.size() < 200 && std::regex_match(group[0].text, pattern);
  };
  return 2 * std::ranges::count_if(groups, matches) > std::ssize(groups);
}

/// 18.00.00 is a time, but 10.03.04 may be a date.
bool are_times_of_day(const std::vector<SpellingGroup>& groups) {
  static const std::regex time(R"(([01]?\d|2[0-4])(:[0-5]\d.*|\.[0-5]\d\.[0-5]\d)|)");
  static const std::regex date(R"(\d\d?\.(0[1-9]|1[0-2])\.\d\d)");
  const auto is_time = [](const SpellingGroup& group) {
    return group[0].text.size() < 20 && std::regex_match(group[0].text, time);
  };
  return std::ranges::all_of(groups, is_time) && !mostly_match(groups, date);
}

const std::regex& version_pattern() {
  static const std::regex version(R"(\d{1,2}\.\d{1,2}\.\d|\d\.\d{1,2}\.\d{1,2})");
  return version;
}

std::optional<std::string> why_not_categories(const std::vector<SpellingGroup>& groups,
                                              Index filled) {
  static const std::regex date(
      R"((\d{1,4}[-/. ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+|[A-Za-z]{3,9}\.? \d{1,2},? )\d{1,4}([ T,].*)?)");
  static const std::regex file(R"(.+\.(jpe?g|png|webp|gif|bmp|tiff?|wav|mp3|txt|npy|dcm|pdf))",
                               std::regex::icase);
  const Index count = std::ssize(groups);
  if (are_times_of_day(groups)) {
    constexpr Index quarter_hours = 96;
    const bool recur = count <= quarter_hours + 1 && 2 * count <= filled;
    return recur ? std::nullopt : std::optional<std::string>("holds times of day");
  }
  if (mostly_match(groups, date) && !mostly_match(groups, version_pattern())) return "holds dates";
  if (mostly_match(groups, file) && 2 * count > filled) return "holds file names";
  if ((count > 10 && 2 * count > filled) || (count > 1000 && 5 * count > filled)) {
    return "looks like an id or free text";
  }
  if (count > most_useful_categories) {
    return fmt::format("has over {} different texts", most_useful_categories);
  }
  return std::nullopt;
}

/// Those of the first group in which a second spelling is common, and not rare beside the first.
std::vector<std::string> rival_spellings(const std::vector<SpellingGroup>& groups, Index rows) {
  for (const SpellingGroup& group : groups) {
    const SpellingGroup common = common_spellings(group);
    if (common.size() < 2 || 10 * common[1].count < std::max(common[0].count, rows / 20)) continue;
    std::vector<std::string> texts(common.size());
    std::ranges::transform(common, texts.begin(), &Spelling::text);
    return texts;
  }
  return {};
}

/// The unit of a column of amounts. "36 months" and "60 months" do as well as categories.
std::string unit_of_amounts(const Sheet& sheet, Index column) {
  std::string unit = common_unit(sheet, column);
  if (unit.empty()) return unit;
  const Census census(sheet, column, unit);
  return census.has_many_numbers() && 20 * census.words <= census.numbers ? unit : "";
}

/// An address or a code with no space is one word, however many signs part it.
double usual_words(const std::vector<SpellingGroup>& groups) {
  constexpr std::size_t enough = 200;
  const auto is_plain = [](unsigned char c) { return c > ' ' && c < 0x80; };
  const auto is_word = [](const std::string& word) {
    return !word.empty() && static_cast<unsigned char>(word[0]) >= 'a' && word != "|";
  };
  const std::span sample = std::span(groups).first(std::min(groups.size(), enough));
  Index words = 0;
  for (const SpellingGroup& group : sample) {
    const std::string_view text = first_characters(group[0].text, 1000);
    words +=
        std::ranges::all_of(text, is_plain) ? 1 : std::ranges::count_if(words_of(text), is_word);
  }
  return static_cast<double>(words) / static_cast<double>(sample.size());
}

bool name_has(const std::string& name, std::initializer_list<std::string_view> parts) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(parts, [&](auto part) { return lower.find(part) != lower.npos; });
}

/// The columns that are named "year", "month" and so on, as far as they go.
std::vector<Index> calendar_columns(const Sheet& sheet) {
  std::vector<Index> columns;
  for (const char* name : {"year", "month", "day", "hour", "minute"}) {
    const std::optional<Index> column = sheet.find(name);
    if (!column) break;
    columns.push_back(*column);
  }
  return columns;
}

/// A number such as 1021.5 could be a month, so it takes a name to make one a date.
std::vector<Index> columns_of_one_date(const Sheet& sheet, Index label) {
  std::vector<Index> dates;
  std::vector<Index> times;
  for (Index column = 0; column < sheet.columns(); ++column) {
    if (column == label || !holds_dates(sheet, {&column, 1})) continue;
    const std::string_view first = sheet.text(0, column);
    if (is_number(first) && !is_named_like_a_time(sheet.names()[column])) continue;
    (first.find(':') <= 2 ? times : dates).push_back(column);
  }
  if (dates.empty()) return {times.begin(), times.begin() + (times.empty() ? 0 : 1)};
  for (const char* name : {"hour", "hr", "time"}) {
    if (const std::optional<Index> column = sheet.find(name)) times.push_back(*column);
  }
  for (const Index time : times) {
    std::vector both{dates[0], time};
    if (time != label && time != dates[0] && holds_dates(sheet, both)) return both;
  }
  return {dates[0]};
}

/// Such as 20240131. Seconds since 1970 take a name to make them dates.
bool holds_dates_as_numbers(const Sheet& sheet, Index column) {
  const bool is_named_so = is_named_like_a_time(sheet.names()[column]);
  for (Index row = 0; row < sheet.rows(); ++row) {
    const std::size_t digits = sheet.text(row, column).size();
    const bool fits = digits == 8 || (is_named_so && (digits == 10 || digits == 13));
    if (!fits && !sheet.lacks_number(row, column)) return false;
  }
  return are_plainly_dates(sheet, column) &&
         (is_named_so || Census(sheet, column, "").has_many_numbers());
}

/// Months such as 2024-01 are dates too, unless they are so few that they do as categories.
bool holds_dates_as_text(const Sheet& sheet, Index column, const ColumnSurvey& survey) {
  if (!are_plainly_dates(sheet, column)) return false;
  if (survey.reason_to_ignore.value_or("").starts_with("holds")) return true;
  const std::vector groups = spelling_groups(sheet, column, all_rows(sheet.rows()), most_versions);
  return std::ssize(groups) > most_codes && !mostly_match(groups, version_pattern());
}

/// Whether enough rows have a category that comes again, as no id does. Being empty is one, if
/// enough rows are not.
bool categories_recur(const Sheet& sheet, Index column) {
  const std::vector groups =
      spelling_groups(sheet, column, all_rows(sheet.rows()), limits::pooled_categories);
  Index filled = 0;
  Index recurring = 0;
  for (const SpellingGroup& group : groups) {
    if (is_missing_marker(group.front().text) || group.front().text.empty()) continue;
    Index count = 0;
    for (const Spelling& spelling : group) count += spelling.count;
    filled += count;
    recurring += count >= 3 ? count : 0;
  }
  const bool has_gaps = 20 * std::min(filled, sheet.rows() - filled) > sheet.rows() &&
                        !is_named_like_an_id(sheet.names()[column]);
  return std::ssize(groups) <= limits::pooled_categories && (8 * recurring > filled || has_gaps);
}

}  // namespace

void survey_for_dates(const Sheet& sheet, Index column, ColumnSurvey& survey) {
  if (!survey.unit.empty() || survey.is_constant) return;
  if (survey.is_numeric ? holds_dates_as_numbers(sheet, column)
                        : holds_dates_as_text(sheet, column, survey)) {
    survey = {.is_date = true};
  }
}

void survey_for_pooling(const Sheet& sheet, Index column, ColumnSurvey& survey) {
  if (survey.is_numeric) {
    // The number of a shop or a user says nothing of its neighbours.
    const bool is_id =
        survey.unit.empty() && sheet.has_header() && is_named_like_an_id(sheet.names()[column]);
    if (is_id && Census(sheet, column, "").has_many_numbers() && categories_recur(sheet, column)) {
      survey = {.needs_listing = true};
    }
    return;
  }
  const std::string reason = survey.reason_to_ignore.value_or("");
  if (reason.empty() || reason.starts_with("holds") || survey.words >= 4) return;
  if (categories_recur(sheet, column)) survey.reason_to_ignore.reset();
}

ColumnSurvey survey_column(const Sheet& sheet, Index column, bool is_categorical) {
  const Census census(sheet, column, "");
  if (!is_categorical && census.words > census.numbers) {
    const std::string unit = unit_of_amounts(sheet, column);
    if (!unit.empty()) return {.is_numeric = true, .needs_listing = true, .unit = unit};
  }
  ColumnSurvey survey{.is_numeric = !is_categorical && census.suggests_numbers()};
  const bool may_have_categories =
      !survey.is_numeric || std::ssize(census.different_numbers) <= most_versions;
  const std::vector<SpellingGroup> groups =
      may_have_categories
          ? spelling_groups(sheet, column, all_rows(sheet.rows()), most_useful_categories)
          : std::vector<SpellingGroup>{};
  survey.rival_spellings = rival_spellings(groups, sheet.rows());
  if (survey.is_numeric && !std::ranges::all_of(survey.rival_spellings, is_number)) {
    survey.rival_spellings.clear();
  }
  survey.is_numeric = survey.is_numeric && survey.rival_spellings.empty();
  if (survey.is_numeric) {
    survey.needs_listing = census.numbers < census.filled();
    survey_numbers(sheet, column, survey);
    return survey;
  }
  // A few words in an otherwise empty column may all be held out of training.
  survey.needs_listing =
      census.numbers > 0 || census.filled() < std::min<Index>(20, sheet.rows() / 2);
  survey.is_constant = groups.size() == 1;
  const bool is_empty = census.filled() == 0 && groups.size() == 1;
  survey.reason_to_ignore = is_empty ? "is empty" : why_not_categories(groups, census.filled());
  const bool is_other_kind = survey.reason_to_ignore.value_or("").starts_with("holds");
  if (!is_empty && !is_other_kind &&
      (survey.reason_to_ignore || std::ssize(groups) > most_versions)) {
    survey.words = usual_words(groups);
  }
  return survey;
}

bool looks_like_text(const std::string& name, const ColumnSurvey& survey) {
  if (survey.reason_to_ignore &&
      name_has(name, {"text", "message", "review", "comment", "title", "description"})) {
    return survey.words >= 1.5;
  }
  return survey.words >= (name_has(name, {"name"}) ? 6 : 4);
}

bool is_named_like_an_id(const std::string& name) {
  constexpr std::string_view names[] = {"id", "index", "row",      "rownames",  "row.names",
                                        "no", "no.",   "nr",       "nr.",       "s.no",
                                        "#",  "№",     "column 1", "unnamed: 0"};
  const std::string lower = lower_case(name);
  const auto ends_with = [&](std::string_view end) { return lower.ends_with(end); };
  return std::ranges::any_of(std::array{"_id", " id", "-id", ".id"}, ends_with) ||
         name.ends_with("Id") || name.ends_with("ID") || lower.starts_with("id_") ||
         std::ranges::count(names, lower) > 0;
}

bool is_named_like_a_time(const std::string& name) {
  constexpr std::string_view short_names[] = {"t", "ts", "ds", "step", "frame"};
  return std::ranges::count(short_names, lower_case(name)) > 0 ||
         name_has(name,
                  {"date", "time", "year", "month", "week", "day", "period", "datum", "fecha"});
}

std::vector<std::string> likely_time(const Sheet& sheet, Index label) {
  std::vector<Index> columns = columns_of_one_date(sheet, label);
  const std::vector<Index> parts = calendar_columns(sheet);
  const bool is_only_a_year = !parts.empty() && !columns.empty() && columns[0] == parts[0];
  if ((columns.empty() || is_only_a_year) && parts.size() > 1 &&
      std::ranges::count(parts, label) == 0 && holds_dates(sheet, parts)) {
    columns = parts;
  }
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), [&](Index one) { return sheet.names()[one]; });
  return names;
}

Index likely_label(const Sheet& sheet) {
  for (const char* name : {"label", "target", "class"}) {
    if (const auto column = sheet.find(name)) return *column;
  }
  const TableOptions& rules = sheet.rules();
  std::vector<Index> taken = ordering_columns(sheet, rules);
  for (const std::string& name : rules.text.value_or(std::vector<std::string>{})) {
    taken.push_back(sheet.column(name, "data.table.text"));
  }
  for (Index column = sheet.columns() - 1; column > 0; --column) {
    if (std::ranges::count(taken, column) > 0) continue;
    const ColumnSurvey survey = survey_column(sheet, column, false);
    if (rules.forecast ? survey.is_numeric : !survey.reason_to_ignore || survey.words < 4) {
      return column;
    }
  }
  return 0;
}

bool holds_amounts(const Sheet& sheet, Index label) {
  std::map<double, Index> counts;
  Index labelled = 0;
  const RowGroups examples(sheet);
  for (Index example = 0; example < examples.size(); ++example) {
    for (const Index row : examples[example]) {
      const std::optional<double> value = sheet.number(row, label);
      if (!value) continue;
      ++counts[*value];
      ++labelled;
      break;  // a series has one label
    }
  }
  const Index distinct = std::ssize(counts);
  if (distinct <= 2) return false;
  const auto has_fraction = [](const auto& item) { return !is_whole(item.first); };
  if (std::ranges::any_of(counts, has_fraction) || 2 * distinct > labelled) return true;
  // Many classes are numbered without gaps and are of like sizes. Amounts thin out at their ends.
  const auto [least, most] =
      std::ranges::minmax_element(counts, {}, [](auto& item) { return item.second; });
  const double first = counts.begin()->first;
  const bool has_no_gaps = counts.rbegin()->first - first + 1 == static_cast<double>(distinct);
  const bool are_ids =
      has_no_gaps && (first == 0 || first == 1) && most->second <= 2 * least->second;
  return distinct > most_codes && !are_ids;
}

}  // namespace lamina::training
