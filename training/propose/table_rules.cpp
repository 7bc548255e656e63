#include "training/propose/table_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <lamina/error.hpp>
#include "core/interruption.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/labelled_table.hpp"
#include "training/propose/series_survey.hpp"

namespace lamina::training {
namespace {

std::vector<bool> flags_for(const Sheet& sheet, const std::vector<std::string>& names,
                            std::string_view key) {
  std::vector<bool> is_named(sheet.columns());
  for (const std::string& name : names) is_named[sheet.column(name, key)] = true;
  return is_named;
}

bool has_only_decimal_commas(const Sheet& sheet) {
  for (Index column = 0; column < sheet.columns(); ++column) {
    if (sheet.style(column).decimal != DecimalMark::comma) return false;
  }
  return true;
}

/// Whether the column has this negative number, and others of its size.
bool is_ordinary_in(const Sheet& sheet, Index column, double number) {
  bool has_it = false;
  bool has_its_like = false;
  for (Index row = 0; row < sheet.rows(); ++row) {
    const double value = sheet.number(row, column).value_or(0);
    has_it = has_it || value == number;
    has_its_like = has_its_like || (value != number && value > 3 * number && value < number / 3);
  }
  return has_it && has_its_like;
}

bool is_informative(const ColumnSurvey& survey) {
  return !survey.reason_to_ignore && !survey.is_constant;
}

}  // namespace

TableRules::TableRules(const Sheet& sheet, Index label, const TableOptions& given,
                       const std::vector<Index>& more_labels)
    : label_(label),
      has_codes_(given.inputs != TableInputs::plain),
      surveys_(sheet.columns()),
      is_label_(sheet.columns()),
      is_given_(sheet.columns()),
      is_text_(
          flags_for(sheet, given.text.value_or(std::vector<std::string>{}), "data.table.text")),
      is_set_aside_(flags_for(sheet, given.ignore, "data.table.ignore")) {
  const std::vector<Index> ordering = ordering_columns(sheet, given);
  std::vector labels = more_labels;
  labels.push_back(label);
  for (const Index one : labels) {
    if (is_text_[one] || std::ranges::count(ordering, one) > 0) {
      throw InputError(fmt::format("the label {} cannot also be the {}; choose another label",
                                   in_quotes(sheet.names()[one]),
                                   is_text_[one] ? "text" : "id or the date of a series"));
    }
    is_label_[one] = true;
    is_set_aside_[one] = true;
  }
  for (const Index column : ordering) is_set_aside_[column] = true;
  survey_columns(sheet, given);
  if (has_codes_) survey_inputs(sheet, survey_for_dates);
  if (given.forecast || !given.sequence.empty()) {
    survey_series(sheet);
  } else if (!given.text) {
    guess_text(sheet);
  }
  if (has_codes_) survey_inputs(sheet, survey_for_pooling);
  if (given.forecast || has_input(label)) return;  // a forecast has the label's own past
  for (ColumnSurvey& survey : surveys_) {
    if (survey.only_counts_rows) survey.reason_to_ignore.reset();
  }
}

void TableRules::survey_columns(const Sheet& sheet, const TableOptions& given) {
  const std::vector numeric = flags_for(sheet, given.numeric, "data.table.numeric");
  const std::vector categorical = flags_for(sheet, given.categorical, "data.table.categorical");
  const std::vector dates = flags_for(sheet, given.dates, "data.table.dates");
  for (Index column = 0; column < sheet.columns(); ++column) {
    if ((is_set_aside_[column] && !is_label(column)) || is_text_[column]) continue;
    allow_interruption();
    is_given_[column] = numeric[column] || categorical[column] || dates[column];
    ColumnSurvey& survey = surveys_[column];
    if (!numeric[column] && !dates[column])
      survey = survey_column(sheet, column, categorical[column]);
    if (is_given_[column]) survey.is_numeric = numeric[column];
    if (is_given_[column] || is_label(column)) survey.reason_to_ignore.reset();
  }
}

void TableRules::survey_inputs(const Sheet& sheet,
                               void (*survey)(const Sheet&, Index, ColumnSurvey&)) {
  for (Index column = 0; column < sheet.columns(); ++column) {
    if (is_set_aside_[column] || is_given_[column] || is_text_[column]) continue;
    allow_interruption();
    survey(sheet, column, surveys_[column]);
  }
}

bool TableRules::has_input(Index except) const {
  for (Index column = 0; column < std::ssize(surveys_); ++column) {
    if (column != except && !is_set_aside_[column] && is_informative(surveys_[column])) return true;
  }
  return false;
}

void TableRules::guess_text(const Sheet& sheet) {
  const bool has_others = has_input(label_);
  for (Index column = 0; column < sheet.columns(); ++column) {
    ColumnSurvey& survey = surveys_[column];
    if (is_set_aside_[column] || is_given_[column]) continue;
    // A few words are better than nothing.
    if (looks_like_text(sheet.names()[column], survey) || (!has_others && survey.words >= 1.5)) {
      is_text_[column] = true;
      survey = {};
    }
  }
}

void TableRules::survey_series(const Sheet& sheet) {
  const SeriesSurvey series(sheet);
  for (Index column = 0; column < sheet.columns(); ++column) {
    ColumnSurvey& survey = surveys_[column];
    if (is_set_aside_[column] || is_given_[column]) continue;
    if (!step_back_) {
      if (const auto row = series.first_step_back(column, survey)) step_back_ = {*row, column};
    }
    if (!sheet.rules().forecast && !has_input(column)) continue;
    if (survey.is_numeric && series.orders_steps(column)) {
      survey.reason_to_ignore = "only orders the steps";
    } else if (series.names_series(column, survey)) {
      survey.reason_to_ignore = "only tells the series apart";
    }
  }
}

void TableRules::report_order(Draft& draft, const Sheet& sheet) const {
  if (!step_back_) return;
  const auto [row, column] = *step_back_;
  const std::string fault = fmt::format("{} goes back in time", in_quotes(sheet.text(row, column)));
  if (sheet.rules().forecast && sheet.rules().forecast->time.empty()) {
    sheet.fail(row, column,
               fault +
                   "; sort the rows with the oldest first, or list the column in "
                   "data.table.numeric or data.table.ignore if it is no time");
  }
  if (sheet.rules().forecast) return;  // its own dates say what the order is
  draft.lines.push_back(
      fmt::format("{}, column {}: {}, but the steps of a series are its rows in file order; "
                  "sort them, with the oldest first",
                  sheet.place(row), in_quotes(sheet.names()[column]), fault));
}

std::vector<std::string> TableRules::missing_texts(const Sheet& sheet, bool is_regression) const {
  std::set<std::string> texts;
  if (!is_regression) {
    const std::vector<std::string> markers = label_markers(sheet, label_).missing;
    texts.insert(markers.begin(), markers.end());
  }
  std::set<double> sentinels;
  for (const ColumnSurvey& survey : surveys_) {
    if (survey.sentinel) sentinels.insert(*survey.sentinel);
  }
  // The key holds for every column, so none may have the number as an ordinary value.
  for (Index column = 0; column < sheet.columns(); ++column) {
    if (!surveys_[column].is_numeric || !surveys_[column].unit.empty()) continue;
    std::erase_if(sentinels, [&](double value) { return is_ordinary_in(sheet, column, value); });
  }
  for (const double sentinel : sentinels) texts.insert(fmt::to_string(sentinel));
  return {texts.begin(), texts.end()};
}

Json TableRules::lists_of_columns(const Sheet& sheet, bool is_regression) const {
  Json table{{"ignore", Json::array()}};
  Json keep_spellings = Json::array();
  for (Index column = 0; column < sheet.columns(); ++column) {
    const ColumnSurvey& survey = surveys_[column];
    const std::string& name = sheet.names()[column];
    if (is_text_[column]) table["text"].push_back(name);
    if (survey.is_date) table["dates"].push_back(name);
    if (survey.reason_to_ignore) {
      table["ignore"].push_back(name);
      continue;
    }
    const bool is_listed =
        is_label(column) ? is_regression && !survey.unit.empty() : survey.needs_listing;
    if (is_listed && !is_given_[column]) {
      table[survey.is_numeric ? "numeric" : "categorical"].push_back(name);
    }
    if (!survey.rival_spellings.empty() && (!is_label(column) || !is_regression)) {
      keep_spellings.push_back(name);
    }
  }
  table["keep_spellings"] = keep_spellings;
  return table;
}

Json TableRules::to_json(const Sheet& sheet, bool is_regression) const {
  Json table = lists_of_columns(sheet, is_regression);
  if (const std::string& id = sheet.rules().sequence; !id.empty()) table["sequence"] = id;
  if (sheet.separator() != ',') table["separator"] = std::string(1, sheet.separator());
  if (has_only_decimal_commas(sheet)) table["decimal"] = "comma";
  if (!sheet.has_header()) table["header"] = false;
  if (const auto texts = missing_texts(sheet, is_regression); !texts.empty())
    table["missing"] = texts;
  if (sheet.ragged_rows() > 0) table["ragged_rows"] = "skip";
  table.update({{"empty_cells", "fill"},
                {"stray_text", "missing"},
                {"unseen_categories", "ignore"},
                {"missing_labels", "skip"},
                {"extra_rows", "skip"}});
  if (has_codes_) table["inputs"] = "rich";
  return table;
}

void TableRules::report(Draft& draft, const Sheet& sheet) const {
  if (!sheet.rules().forecast) require_an_input(sheet);
  report_order(draft, sheet);
  const std::vector ignored = flags_for(sheet, sheet.rules().ignore, "data.table.ignore");
  draft.findings["ignored"] = Json::array();
  for (Index column = 0; column < sheet.columns(); ++column) {
    if (!is_label(column)) report_input(draft, sheet, column, ignored[column]);
    if (is_label(column) || !ignored[column]) report_reading(draft, sheet, column);
  }
  if (const auto& texts = sheet.rules().missing; texts && !texts->empty()) {
    draft.lines.push_back(
        fmt::format("taken as empty in every column (data.table.missing): {}", listed(*texts)));
  }
}

void TableRules::report_input(Draft& draft, const Sheet& sheet, Index column,
                              bool is_ignored) const {
  const std::string name = in_quotes(sheet.names()[column]);
  const std::optional<std::string>& reason = surveys_[column].reason_to_ignore;
  if (is_ignored) draft.findings["ignored"].push_back(sheet.names()[column]);
  if (reason) {
    draft.lines.push_back(
        fmt::format("{} {}, {}", name, *reason,
                    is_ignored ? "so it is ignored"
                               : "but is an input, since data.table.ignore leaves it out"));
  } else if (is_ignored) {
    draft.lines.push_back(fmt::format("{} is ignored, as data.table.ignore says", name));
  }
}

void TableRules::report_reading(Draft& draft, const Sheet& sheet, Index column) const {
  const std::string name = in_quotes(sheet.names()[column]);
  if (const std::string unit = sheet.style(column).unit; !unit.empty()) {
    draft.lines.push_back(fmt::format("{} holds numbers in {}", name, in_quotes(unit)));
  }
  const std::vector<std::string>& rivals = surveys_[column].rival_spellings;
  if (!rivals.empty() && sheet.keeps_spellings(column)) {
    draft.lines.push_back(fmt::format(
        "{} has the common spellings {}, which are kept apart (data.table.keep_spellings)", name,
        listed(rivals, 6)));
  }
}

void TableRules::require_an_input(const Sheet& sheet) const {
  const std::vector ignored = flags_for(sheet, sheet.rules().ignore, "data.table.ignore");
  std::vector<std::string> reasons;
  for (Index column = 0; column < sheet.columns(); ++column) {
    if (is_set_aside_[column]) continue;
    const ColumnSurvey& survey = surveys_[column];
    // An id that the caller keeps is at least a number.
    if (!ignored[column] &&
        (is_informative(survey) || (survey.is_numeric && !survey.is_constant))) {
      return;
    }
    if (survey.reason_to_ignore && reasons.size() < 4) {
      reasons.push_back(
          fmt::format("{} {}", in_quotes(sheet.names()[column]), *survey.reason_to_ignore));
    }
  }
  if (!reasons.empty()) fail_for_lack_of_inputs(fmt::to_string(fmt::join(reasons, ", ")));
}

}  // namespace lamina::training
