#include "loaders/tables/labelled_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include <lamina/error.hpp>
#include "core/text.hpp"
#include "data/label_coding.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/categories.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/label_columns.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

bool is_punctuation(std::string_view text) {
  return std::ranges::all_of(text,
                             [](unsigned char c) { return c < 0x80 && std::ispunct(c) != 0; });
}

/// Such a word may as well be an answer, so it stays a class.
bool may_mean_missing(std::string_view text) {
  constexpr std::string_view words[] = {"unknown",   "unk",     "missing",     "nil",
                                        "nat",       "tbd",     "unlabelled",  "unlabeled",
                                        "unbekannt", "inconnu", "desconocido", "sconosciuto"};
  return std::ranges::count(words, lower_case(text)) > 0;
}

/// Whether the other classes are of the marker's own kind.
bool belongs_among(std::string_view marker, const std::set<std::string_view>& others) {
  if (others.size() < 2) return true;
  const std::string lower = lower_case(marker);
  if (lower == "none" || lower == "undefined") return !std::ranges::all_of(others, is_number);
  if (is_punctuation(marker)) {
    return marker == "?" ? std::ranges::count_if(others, is_punctuation) > 2
                         : std::ranges::any_of(others, is_punctuation);
  }
  // A continent, a country or an element. Genotypes are no such codes: they start with few letters.
  const auto is_code = [&](std::string_view text) {
    return text.size() == 2 && std::isupper(static_cast<unsigned char>(text[0])) != 0 &&
           std::isalpha(static_cast<unsigned char>(text[1])) != 0;
  };
  std::set<char> letters;
  for (const std::string_view text : others) letters.insert(text[0]);
  return is_code(marker) && lower == "na" && letters.size() > 2 &&
         2 * std::ranges::count_if(others, is_code) > std::ssize(others);
}

}  // namespace

LabelMarkers label_markers(const Sheet& sheet, Index label) {
  std::set<std::string_view> markers;
  std::set<std::string_view> others;
  for (Index row = 0; row < sheet.rows(); ++row) {
    const std::string_view text = sheet.text(row, label);
    if (!sheet.is_empty(row, label)) (is_missing_marker(text) ? markers : others).insert(text);
  }
  // These count as classes when the other markers are judged.
  LabelMarkers result;
  const auto take_as_class = [&](std::string_view marker) {
    if (markers.erase(marker) == 0) return;
    others.insert(marker);
    result.doubtful.emplace_back(marker);
  };
  for (const std::string_view text : others) {
    if (may_mean_missing(text)) result.doubtful.emplace_back(text);
  }
  if (others.contains("+")) take_as_class("-");
  if (others.size() == 1) take_as_class("None");
  for (const std::string_view marker : markers) {
    (belongs_among(marker, others) ? result.doubtful : result.missing).emplace_back(marker);
  }
  return result;
}

LabelledTable::LabelledTable(Sheet sheet, Index label, bool is_regression,
                             const std::vector<std::string>& known_classes)
    : sheet_(std::move(sheet)), groups_(sheet_), label_(label), is_regression_(is_regression) {
  const std::vector<bool> has_label =
      settle_unlabelled(is_regression ? rows_without_number() : rows_without_class(known_classes));
  for (Index example = 0; example < groups_.size(); ++example) {
    label_rows_.push_back(
        *std::ranges::find_if(groups_[example], [&](Index row) { return has_label[row]; }));
  }
  if (is_regression) {
    strata_.resize(groups_.size());
    read_labels(has_label, numbers_, [&](Index row) { return sheet_.number(row, label); });
    return;
  }
  classes_ = categories_of(sheet_, label, label_rows_, sheet_.rows());
  CategoryFinder finder(sheet_, label, classes_);
  read_labels(has_label, strata_, [&](Index row) { return finder.find(row, nullptr); });
}

LabelledTable::LabelledTable(Sheet sheet, const std::vector<Index>& labels, bool is_regression)
    : sheet_(std::move(sheet)),
      groups_(sheet_),
      label_(labels.front()),
      labels_(labels),
      is_regression_(is_regression) {
  if (groups_.are_series())
    throw InputError("a series has one label; name one, and train a model for each");
  if (std::set(labels.begin(), labels.end()).size() < labels.size()) {
    throw InputError("a column is named twice among the labels; name each once");
  }
  numbers_ = read_label_columns(sheet_, labels, is_regression, cell_notes_);
  groups_ = RowGroups(sheet_);
  strata_.resize(groups_.size());
}

TaskKind LabelledTable::task() const {
  if (is_regression_) return TaskKind::regression;
  return labels_.size() > 1 ? TaskKind::multi_label : TaskKind::classification;
}

template <class Value, class LabelOf>
void LabelledTable::read_labels(const std::vector<bool>& has_label, std::vector<Value>& labels,
                                const LabelOf& label_of) const {
  for (Index example = 0; example < groups_.size(); ++example) {
    const Index first = label_rows_[example];
    const std::optional<Value> label = label_of(first);
    labels.push_back(label.value_or(0));
    for (const Index row : groups_[example]) {
      if (row <= first || !has_label[row] || label_of(row) == label) continue;
      sheet_.fail(row, label_,
                  fmt::format("the series {} has the label {} here, but {} on {}; give all its "
                              "rows one label, or give each series an id of its own",
                              in_quotes(groups_.id(example)), in_quotes(sheet_.text(row, label_)),
                              in_quotes(sheet_.text(first, label_)), sheet_.place(first)));
    }
  }
}

std::vector<bool> LabelledTable::settle_unlabelled(const std::vector<Index>& rows) {
  std::vector<bool> has_label(sheet_.rows(), true);
  for (const Index row : rows) has_label[row] = false;
  std::vector<Index> dropped;
  for (Index example = 0; example < groups_.size(); ++example) {
    if (std::ranges::any_of(groups_[example], [&](Index row) { return has_label[row]; })) continue;
    std::ranges::copy(groups_[example], std::back_inserter(dropped));
  }
  if (dropped.empty()) return has_label;
  std::ranges::sort(dropped);
  std::vector<bool> of_the_rest;
  for (Index row = 0; row < sheet_.rows(); ++row) {
    if (!std::ranges::binary_search(dropped, row)) of_the_rest.push_back(has_label[row]);
  }
  drop_unlabelled(dropped);
  groups_ = RowGroups(sheet_);
  return of_the_rest;
}

std::vector<Index> LabelledTable::rows_without_number() const {
  const bool allows_text = sheet_.rules().stray_text == StrayText::missing;
  std::vector<Index> rows;
  std::vector<Index> with_text;
  for (Index row = 0; row < sheet_.rows(); ++row) {
    if (sheet_.number(row, label_)) continue;
    rows.push_back(row);
    if (!sheet_.lacks_number(row, label_)) with_text.push_back(row);
  }
  const Index numbers = sheet_.rows() - std::ssize(rows);
  if (with_text.empty() || (allows_text && 3 * numbers >= std::ssize(with_text))) return rows;
  sheet_.fail(with_text[0], label_,
              fmt::format("the label {} is not a number, as regression needs; {}predict classes",
                          in_quotes(sheet_.text(with_text[0], label_)),
                          allows_text ? ""
                                      : "set data.table.stray_text to \"missing\" and "
                                        "data.table.missing_labels to \"skip\", or "));
}

std::vector<Index> LabelledTable::rows_without_class(const std::vector<std::string>& known) {
  const TableOptions& rules = sheet_.rules();
  std::vector<std::string> markers;
  if (known.empty()) {
    // They stay classes if the config lists other markers, or has no rule for missing labels.
    (rules.missing || !rules.missing_labels ? markers_kept_ : markers) =
        label_markers(sheet_, label_).missing;
  }
  const NameIndex classes(known);
  std::vector<Index> rows;
  CellTally kept;
  for (Index row = 0; row < sheet_.rows(); ++row) {
    const std::string_view text = sheet_.text(row, label_);
    const bool is_marker = known.empty()
                               ? std::ranges::binary_search(markers, text)
                               : is_missing_marker(text) && !classes.find(std::string(text));
    if (is_marker || sheet_.is_empty(row, label_)) rows.push_back(row);
    if (std::ranges::binary_search(markers_kept_, text)) kept.add(sheet_, row, label_);
  }
  std::vector<std::string> lines;
  kept.report("labels that look missing, but are a class unless data.table.missing lists them",
              lines);
  for (std::string& line : lines) sheet_.add_note(std::move(line));
  return rows;
}

void LabelledTable::drop_unlabelled(const std::vector<Index>& rows) {
  if (sheet_.rules().missing_labels != BadRows::skip) fail_as_unlabelled(rows[0]);
  CellTally dropped;
  for (const Index row : rows) dropped.add(sheet_, row, label_);
  std::vector<std::string> lines;
  dropped.report("rows whose label is missing, left out (data.table.missing_labels)", lines);
  sheet_.add_note(lines[0]);
  sheet_.drop_rows(rows);
}

void LabelledTable::fail_as_unlabelled(Index row) const {
  const std::string_view text = sheet_.text(row, label_);
  const bool must_be_listed =
      sheet_.rules().missing && std::ranges::binary_search(markers_kept_, text);
  sheet_.fail(row, label_,
              fmt::format("the label is missing{}; to leave out such rows, {}set "
                          "data.table.missing_labels to \"skip\"",
                          text.empty() ? "" : fmt::format(" ({})", in_quotes(text)),
                          must_be_listed ? "list that in data.table.missing and " : ""));
}

std::vector<std::string> LabelledTable::class_names(const Task& task) const {
  if (this->task() != TaskKind::classification) {
    std::vector<std::string> names(labels_.size());
    std::ranges::transform(labels_, names.begin(),
                           [&](Index label) { return sheet_.names()[label]; });
    return names;
  }
  for (Index row = 0; std::ssize(classes_) > task.classes() && row < sheet_.rows(); ++row) {
    if (std::ranges::binary_search(markers_kept_, sheet_.text(row, label_)))
      fail_as_unlabelled(row);
  }
  return class_names_for(task, classes_);
}

void LabelledTable::set_encoding(TableInputs inputs, LabelScale scale) {
  TableOptions rules = sheet_.rules();
  rules.inputs = inputs;
  rules.label_scale = scale;
  sheet_.set_rules(rules);
}

// Of classes or several labels, the trees see no more than a few: the commonest, or the first.
Targets LabelledTable::targets(const std::vector<Index>& examples,
                               const TablePreprocessing& table) const {
  constexpr Index most = 16;
  const Index count = std::ssize(labels_);
  if (task() != TaskKind::classification) {
    Targets targets{std::min(count, most)};
    for (const Index example : examples) {
      for (Index i = 0; i < targets.width; ++i) {
        targets.values.push_back(LabelCoding(table, i).apply(numbers_[example * count + i]));
      }
    }
    return targets;
  }
  std::vector<Index> sizes(classes_.size());
  for (const Index example : examples) ++sizes[strata_[example]];
  std::vector<Index> ids = all_rows(std::ssize(sizes));
  std::ranges::sort(ids, {}, [&](Index id) { return std::pair(-sizes[id], id); });
  ids.resize(ids.size() == 2 ? 1 : std::min(std::ssize(ids), most));
  Targets targets{std::ssize(ids)};
  for (const Index example : examples) {
    for (const Index id : ids) targets.values.push_back(strata_[example] == id ? 1 : 0);
  }
  return targets;
}

TrainingRows LabelledTable::training_rows(const std::vector<Index>& examples,
                                          const TablePreprocessing& table,
                                          const std::vector<Index>& groups) const {
  TrainingRows training{examples, examples, targets(examples, table)};
  if (!groups.empty()) {
    for (Index& group : training.groups) group = groups[group];
  }
  return training;
}

void LabelledTable::refit_labels(const std::vector<Index>& examples,
                                 TablePreprocessing& table) const {
  const auto has_code = [](const ColumnEncoding& column) { return column.code.has_value(); };
  if (!table.label_range && std::ranges::none_of(table.columns, has_code)) return;
  const Index count = std::ssize(labels_);
  const auto fits = [&](Index i) {
    const std::optional<ColumnRange> limits = LabelCoding(table, i).limits();
    const auto is_within = [&](Index example) {
      const double label = numbers_[example * count + i];
      return limits && label >= limits->min && label <= limits->max;
    };
    return sheet_.find(i == 0 ? table.label : table.more_labels[i - 1].name) == labels_[i] &&
           std::ranges::all_of(examples, is_within);
  };
  const bool stays = is_regression_ && count == 1 + std::ssize(table.more_labels) &&
                     std::ranges::all_of(all_rows(count), fits);
  if (!stays) learn_labels(sheet_, examples, labels_, is_regression_, table);
}

void LabelledTable::hide_own_labels(const std::vector<Index>& examples,
                                    const TablePreprocessing& table,
                                    const std::vector<Index>& groups) {
  if (groups_.are_series()) return;
  codes_.effects = effects_again(sheet_, training_rows(examples, table, groups), table.columns);
}

TablePreprocessing LabelledTable::learn(const std::vector<Index>& examples,
                                        const std::vector<Index>& groups) {
  TablePreprocessing table =
      learn_columns(sheet_, groups_.rows_of(examples), labels_, is_regression_);
  learning_notes_.clear();
  if (sheet_.rules().inputs != TableInputs::plain) {
    codes_ = learn_codes(sheet_, training_rows(examples, table, groups), table.columns);
  }
  std::vector<std::string> constant;
  for (const ColumnEncoding& column : table.columns) {
    const bool marks_empty = column.code && column.code->marks_empty;
    if (column.scaling && column.scaling->std == 0 && !marks_empty) constant.push_back(column.name);
  }
  if (!constant.empty()) {
    learning_notes_.push_back(fmt::format(
        "columns that are constant in the training rows, up to rounding, and so have no effect: "
        "{}; they are {}",
        constant.size(), listed(constant, 6)));
  }
  return table;
}

std::vector<std::string> LabelledTable::scarcities(const std::vector<Index>& examples) const {
  std::vector<std::string> lines;
  if (sheet_.rules().inputs == TableInputs::plain) return lines;
  if (constexpr std::size_t few = 30; examples.size() < few) {
    lines.push_back(
        fmt::format("only {} rows to learn from, so the model will be rough, and its figures "
                    "mostly chance; add more rows",
                    examples.size()));
  }
  if (classes_.empty()) return lines;
  std::vector<Index> sizes(classes_.size());
  for (const Index example : examples) ++sizes[strata_[example]];
  std::vector<std::string> alone;
  for (std::size_t id = 0; id < sizes.size(); ++id) {
    if (sizes[id] == 1) alone.push_back(classes_[id]);
  }
  if (alone.empty()) return lines;
  lines.push_back(
      fmt::format("classes with only one example to learn from, which is too few to learn or to "
                  "judge them: {}; add examples of {}",
                  alone.size(), listed(alone, 6)));
  return lines;
}

EncodedRows LabelledTable::features(const std::vector<Index>& examples,
                                    const TablePreprocessing& table) {
  return {sheet_, groups_.rows_of(examples), table, cell_notes_, codes_.effects};
}

Tensor LabelledTable::labels(const std::vector<Index>& examples, const TablePreprocessing& table,
                             const std::vector<std::string>& class_names) {
  if (task() != TaskKind::classification) {
    const Index count = std::ssize(labels_);
    std::vector<double> values(examples.size() * count);
    for (Index i = 0; i < count; ++i) {
      const LabelCoding coding(table, i);
      for (Index n = 0; n < std::ssize(examples); ++n) {
        values[n * count + i] = coding.apply(numbers_[examples[n] * count + i]);
      }
    }
    if (count == 1) note_guessed_labels(examples);
    return {{std::ssize(examples), count}, values};
  }
  CategoryFinder known(sheet_, label_, class_names);
  std::vector<Index> ids(examples.size());
  std::ranges::transform(examples, ids.begin(), [&](Index example) {
    const Index row = label_rows_[example];
    if (const auto id = known.find(row, &cell_notes_.merged)) return *id;
    return naming(sheet_.place(row, label_),
                  [&] { return class_id(NameIndex(class_names), sheet_.spelling(row, label_)); });
  });
  return {{std::ssize(examples)}, ids};
}

void LabelledTable::note_guessed_labels(const std::vector<Index>& examples) {
  for (const Index example : examples) {
    const Index row = label_rows_[example];
    if (!sheet_.is_guessed(row, label_)) continue;
    cell_notes_.guessed.add(sheet_, row, label_,
                            [&] { return fmt::format(", read as {}", numbers_[example]); });
  }
}

std::vector<std::string> LabelledTable::notes() const {
  std::vector<std::string> lines = sheet_.notes();
  lines.insert(lines.end(), learning_notes_.begin(), learning_notes_.end());
  cell_notes_.report(lines);
  return lines;
}

Sheet sheet_with_label(const DataSource& source, const TableOptions& options,
                       const TablePreprocessing* known) {
  if (source.frame) return {*source.frame, options, known};
  std::vector<std::string> expected;
  if (known != nullptr) expected = column_names(*known);
  expected.push_back(source.label);
  std::ranges::copy(source.more_labels, std::back_inserter(expected));
  return {source.path, options, expected, known};
}

LabelledTable read_labelled_table(const DataSource& source, const TableOptions& options,
                                  bool is_regression, const TablePreprocessing* known,
                                  const std::vector<std::string>& known_classes) {
  Sheet sheet = sheet_with_label(source, options, known);
  const std::vector<Index> labels = label_columns_of(sheet, source);
  if (labels.size() > 1) return {std::move(sheet), labels, is_regression};
  return {std::move(sheet), labels.front(), is_regression, known_classes};
}

std::vector<Index> label_columns_of(const Sheet& sheet, const DataSource& source) {
  std::vector labels{sheet.column(source.label, "the label")};
  for (const std::string& name : source.more_labels)
    labels.push_back(sheet.column(name, "a label"));
  return labels;
}

}  // namespace lamina
