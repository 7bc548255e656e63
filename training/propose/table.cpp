#include "training/propose/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/rows.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/labelled_table.hpp"
#include "loaders/tables/split_keys.hpp"
#include "training/propose/column_split.hpp"
#include "training/propose/leaks.hpp"
#include "training/propose/sequence_networks.hpp"
#include "training/propose/table_network.hpp"
#include "training/propose/table_rules.hpp"

namespace lamina::training {
namespace {

void report_label(Draft& draft, const LabelledTable& table, Index label) {
  const std::string& name = table.sheet().names()[label];
  draft.findings["label"] = name;
  draft.findings["task"] = table.numbers().empty() ? "classification" : "regression";
  if (table.numbers().empty()) return report_classes(draft, table, label);
  const auto [least, most] = std::ranges::minmax(table.numbers());
  draft.lines.push_back(fmt::format(
      "label: {}, a number from {} to {} (regression); another label or task can be chosen",
      in_quotes(name), least, most));
}

/// Reads the validation and test tables that the overrides name, as training will.
std::vector<std::string> notes_on_other_files(const DataConfig& data, const LabelledTable& train,
                                              const TablePreprocessing& preprocessing) {
  std::vector<std::string> notes;
  for (const std::optional<DataSource>& source : {data.validation, data.test}) {
    if (!source || source->type != DataFormat::csv) continue;
    naming(source->path.string(), [&] {
      LabelledTable table = read_labelled_table(*source, data.table, train.classes().empty(),
                                                &preprocessing, train.classes());
      const std::vector<Index> rows = all_rows(table.groups().size());
      (void)table.features(rows, preprocessing);
      (void)table.labels(rows, preprocessing, train.classes());
      for (const std::string& note : table.notes()) {
        notes.push_back(fmt::format("{}: {}", printable(source->path.string()), note));
      }
    });
  }
  return notes;
}

/// `rows` are the training rows among `features` and `labels`.
void add_network(Draft& draft, TableNetwork network, const EncodedRows& features,
                 const Tensor& labels, std::vector<Index> rows) {
  const Index examples = std::ssize(rows);
  const Index batch_size = examples < 5000 ? 32 : 128;
  const Index epochs = std::clamp<Index>(ceil_div(4000, ceil_div(examples, batch_size)), 20, 300);
  Random(stream_key(0, Stream::shuffle, 0)).shuffle(rows);
  rows.resize(std::min(examples, rows_for_trials(network)));
  DataSet sample;
  features.gather(rows, DType::float32, sample.features);
  gather_rows(labels, rows, sample.labels);
  network.penalty = choose_penalty(network, sample);
  draft.network = network.to_json(examples, batch_size, epochs);
  draft.input = {network.features};
  draft.set_training(examples, batch_size, epochs);
}

void report_series(Draft& draft, const LabelledTable& table) {
  const RowGroups& series = table.groups();
  const auto [shortest, longest] = std::ranges::minmax(series.lengths_of(all_rows(series.size())));
  draft.lines.push_back(fmt::format("{} series by {}, of {}{} steps", series.size(),
                                    in_quotes(table.sheet().rules().sequence), shortest,
                                    shortest < longest ? fmt::format(" to {}", longest) : ""));
  draft.findings.update(
      {{"examples", series.size()}, {"shortest", shortest}, {"longest", longest}});
}

/// Reads the examples as training will, by the rules that the config has after its overrides.
void add_examples(Draft& draft, LabelledTable& table, const DataConfig& data) {
  const std::vector<Index> training_rows =
      split_rows(table.strata(), data, read_split_keys(table.sheet(), data)).train;
  const std::vector<Index> rows = all_rows(table.groups().size());
  const TablePreprocessing preprocessing = table.learn(training_rows);
  const EncodedRows features = table.features(rows, preprocessing);
  const Tensor labels = table.labels(rows, preprocessing, table.classes());
  report_inputs(draft, preprocessing);
  std::vector<std::string> notes = table.notes();
  std::ranges::move(notes_on_other_files(data, table, preprocessing), std::back_inserter(notes));
  draft.lines.insert(draft.lines.end(), notes.begin(), notes.end());
  draft.findings.update({{"empty_cells", table.cell_notes().empty.count()}, {"notes", notes}});
  const Index outputs = std::max<Index>(std::ssize(table.classes()), 1);
  if (table.groups().are_series()) {
    add_series_network(draft, preprocessing.width(), table.groups().lengths_of(training_rows),
                       outputs);
  } else if (draft.findings.contains("text")) {
    add_text_network(draft, preprocessing, std::ssize(training_rows), outputs);
  } else {
    add_network(draft, {.features = preprocessing.width(), .outputs = outputs}, features, labels,
                training_rows);
  }
}

void complete_draft(Draft& draft, const std::string& file, const ProposeOptions& options) {
  const DataConfig given = data_so_far(draft, options);
  const std::string asked = given.train ? given.train->label : "";
  Sheet sheet = open_for_survey(file, asked, given.table);
  const Index label = asked.empty() ? likely_label(sheet) : sheet.column(asked, "the label");
  draft.data["train"]["label"] = sheet.names()[label];
  if (given.table.forecast) return complete_forecast(draft, std::move(sheet), label, options);
  const TableRules rules(sheet, label, given.table);
  const ColumnSurvey& labels = rules.label();
  const bool is_regression =
      options.is_regression
          ? *options.is_regression
          : labels.is_numeric && (!labels.unit.empty() || holds_amounts(sheet, label));
  draft.data["table"] = rules.to_json(sheet, is_regression);
  ignore_group(draft, sheet, options);
  sheet.set_rules(data_so_far(draft, options).table);

  LabelledTable table(std::move(sheet), label, is_regression, {});
  report_layout(draft, table.sheet());
  if (table.groups().are_series()) report_series(draft, table);
  report_label(draft, table, label);
  // A few series held out would give a figure that is mostly noise, and training would miss them.
  constexpr Index series_to_spare = 500;
  if (!table.groups().are_series() || table.groups().size() >= series_to_spare) {
    draft.choose_split(table.strata());
  }
  split_by_column(draft, table.sheet(), options);
  const DataConfig data = overridden_data(draft.data, options);
  draft.report_validation(data.validation);
  report_column_splits(draft, table.sheet(), table.strata(), data);
  rules.report(draft, table.sheet());
  add_examples(draft, table, data);
  report_leaks(draft, table, label);
}

}  // namespace

Sheet open_for_survey(const std::string& file, const std::string& label, TableOptions options) {
  std::vector<std::string> expected;
  if (!label.empty()) expected.push_back(label);
  options.extra_rows = options.extra_rows.value_or(ExtraRows::skip);
  if (options.ragged_rows) return {file, options, expected, nullptr};
  options.ragged_rows = BadRows::skip;
  Sheet sheet(file, options, expected, nullptr);
  if (20 * sheet.ragged_rows() <= sheet.rows()) return sheet;
  options.ragged_rows = BadRows::error;
  return {file, options, expected, nullptr};
}

void report_classes(Draft& draft, const LabelledTable& table, Index label) {
  const Sheet& sheet = table.sheet();
  const std::string name = in_quotes(sheet.names()[label]);
  const Index count = std::ssize(table.classes());
  const Index examples = table.groups().size();
  if (count < 2 || (count > 10 && 2 * count > examples)) {
    throw InputError(
        fmt::format("the label {} has {} in {} {}, so there is nothing to learn; choose another "
                    "label. The columns are {}",
                    name, count < 2 ? "one value" : fmt::format("{} values", count), examples,
                    table.groups().are_series() ? "series" : "rows", listed(sheet.names())));
  }
  draft.lines.push_back(
      fmt::format("label: {} (classification); another label or task can be chosen", name));
  draft.add_classes(table.classes(), table.strata());
  if (const auto doubtful = label_markers(sheet, label).doubtful; !doubtful.empty()) {
    draft.lines.push_back(fmt::format(
        "taken as a class: {}; if that means a missing label, list it in data.table.missing",
        listed(doubtful)));
  }
}

void report_layout(Draft& draft, const Sheet& sheet) {
  std::string line = fmt::format("{} rows of {} columns", sheet.rows(), sheet.columns());
  if (sheet.separator() != ',') {
    line += ", separated by " + dump_json(std::string(1, sheet.separator()));
  }
  if (sheet.rules().decimal == DecimalMark::comma) line += ", with decimal commas";
  draft.lines.push_back(line);
  draft.findings["examples"] = sheet.rows();
}

void report_inputs(Draft& draft, const TablePreprocessing& preprocessing) {
  std::vector<std::string> numeric;
  std::vector<std::string> categorical;
  for (const ColumnEncoding& column : preprocessing.columns) {
    if (column.text) {
      draft.lines.push_back(
          fmt::format("text: {}, as {} words and pairs of words; the columns of text can be named",
                      in_quotes(column.name), column.width()));
      draft.findings["text"].push_back(column.name);
    } else {
      (column.scaling ? numeric : categorical).push_back(column.name);
    }
  }
  if (!numeric.empty()) draft.lines.push_back("numeric columns: " + listed(numeric, 12));
  if (!categorical.empty())
    draft.lines.push_back("categorical columns: " + listed(categorical, 12));
  draft.findings.update({{"numeric", numeric}, {"categorical", categorical}});
}

DataConfig data_so_far(const Draft& draft, const ProposeOptions& options) {
  Json data = draft.data;
  data["validation"] = {{"type", "split"}};
  return overridden_data(data, options);
}

Draft propose_for_table(const std::string& file, const ProposeOptions& options) {
  Draft draft;
  draft.data["train"] = {
      {"type", "csv"}, {"path", path_in_config(file, options)}, {"label", options.label}};
  if (!options.text.empty()) draft.data["table"]["text"] = options.text;
  if (!options.sequence.empty()) draft.data["table"]["sequence"] = options.sequence;
  if (options.forecast != 0) draft.data["table"]["forecast"]["horizon"] = options.forecast;
  const std::optional<DataSource> source = data_so_far(draft, options).train;
  const std::filesystem::path own =
      options.out.parent_path() / draft.data["train"]["path"].get<std::string>();
  if (!source || source->type != DataFormat::csv) {
    throw InputError("overrides: data.train must stay a table; leave its type alone");
  }
  // The config's folder may not exist yet, so the file is opened by the caller's own path.
  const std::string path = source->path == own ? file : source->path.string();
  naming(path, [&] { complete_draft(draft, path, options); });
  return draft;
}

}  // namespace lamina::training
