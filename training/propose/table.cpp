#include "training/propose/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "data/table_config.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/label_columns.hpp"
#include "loaders/tables/labelled_table.hpp"
#include "loaders/tables/split_keys.hpp"
#include "nn/config/overrides.hpp"
#include "training/propose/column_split.hpp"
#include "training/propose/frame.hpp"
#include "training/propose/leaks.hpp"
#include "training/propose/sequence_networks.hpp"
#include "training/propose/table_recipe.hpp"
#include "training/propose/table_report.hpp"
#include "training/propose/table_rules.hpp"
#include "training/propose/table_trials.hpp"

namespace lamina::training {
namespace {

/// Reads the validation and test tables that the overrides name, as training will.
std::vector<std::string> notes_on_other_files(const DataConfig& data, const LabelledTable& train,
                                              const TablePreprocessing& preprocessing) {
  std::vector<std::string> notes;
  for (const std::optional<DataSource>& source : {data.validation, data.test}) {
    if (!source || source->type != DataFormat::csv) continue;
    naming(source->path.string(), [&] {
      LabelledTable table =
          read_labelled_table(*source, data.table, train.task() == TaskKind::regression,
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

/// Series and free text have networks of their own.
bool takes_table_recipe(const LabelledTable& table) {
  const Sheet& sheet = table.sheet();
  const auto is_input = [&](const std::string& name) {
    return std::ranges::none_of(sheet.rules().ignore, [&](const std::string& other) {
      return sheet.find(other) == sheet.find(name);
    });
  };
  return !table.groups().are_series() &&
         std::ranges::none_of(sheet.rules().text.value_or(std::vector<std::string>{}), is_input);
}

/// A count in `training`, after the overrides.
Index count_so_far(const char* key, Index usual, const ProposeOptions& options) {
  Overrides own = options.overrides;  // the others may name parts that are not there yet
  std::erase_if(own, [](const std::string& setting) { return !setting.starts_with("training"); });
  const Json json = with_overrides({{"training", {{key, usual}}}}, own);
  const Json count = json["training"].is_object() ? json["training"].value(key, Json()) : Json();
  constexpr Index most = std::numeric_limits<std::int32_t>::max();
  return count.is_number_integer() ? std::clamp<Index>(count.get<Index>(), 1, most) : 1;
}

Index members_so_far(Index usual, const ProposeOptions& options) {
  const auto rules_out = [](const std::string& setting) {
    return setting.starts_with("training.unfreeze") ||
           setting.starts_with("training.frozen_cache_mib") ||
           setting.starts_with("network.frozen_through");
  };
  if (std::ranges::any_of(options.overrides, rules_out)) usual = 1;
  return std::min(count_so_far("members", usual, options), limits::members);
}

/// A run that the overrides have shortened would otherwise end within its warm-up.
void fit_warmup(Draft& draft, Index examples, const ProposeOptions& options) {
  const auto count = [&](const char* key) {
    return count_so_far(key, draft.training[key].get<Index>(), options);
  };
  draft.network["updater"]["learning_rate"]["warmup_iterations"] =
      warmup_for(ceil_div(examples, count("batch_size")), count("epochs"));
}

void write_design(Json& data, const TableDesign& design) {
  Json& table = data["table"];
  table["inputs"] = names_of(design.inputs)[static_cast<std::size_t>(design.inputs)];
  table["label_scale"] = names_of(design.label_scale)[static_cast<std::size_t>(design.label_scale)];
  if (design.label_scale == LabelScale::linear) table.erase("label_scale");
}

/// Those worth a trial, as the overrides leave them. The usual one comes first.
std::vector<TableDesign> designs_for(Json data, const TableJob& job, LabelScale scale,
                                     const ProposeOptions& options) {
  // One confident mistake costs a log loss dearly, and a trial on few rows seldom meets one.
  const bool must_lean = job.task != TaskKind::regression && job.rows < 800;
  std::vector<TableDesign> designs;
  for (const bool leans_linear : {must_lean, true}) {
    for (const TableDesign& wish :
         {TableDesign{TableInputs::rich, scale}, TableDesign{TableInputs::smooth, scale},
          TableDesign{TableInputs::smooth}}) {
      write_design(data, wish);
      const TableOptions rules = overridden_data(data, options).table;
      const TableDesign design{rules.inputs, rules.label_scale, leans_linear};
      if (std::ranges::count(designs, design) == 0) designs.push_back(design);
    }
  }
  return designs;
}

/// Chooses how the table is encoded, and gives the job its inputs and its kind of network.
TablePreprocessing design_table(Draft& draft, LabelledTable& table, TableJob& job,
                                const std::vector<Index>& rows, const DataConfig& data,
                                const ProposeOptions& options) {
  const std::vector<Index> groups = groups_kept_together(table.sheet(), data);
  TablePreprocessing learnt = table.learn(rows, groups);
  job.inputs = learnt.width();
  job.noise = table.codes().unexplained;
  if (!takes_table_recipe(table)) return learnt;
  const bool may_rescale =
      job.task == TaskKind::regression && data.table.inputs != TableInputs::plain;
  const std::vector designs = designs_for(
      draft.data, job, may_rescale ? choose_label_scale(table) : LabelScale::linear, options);
  const TableDesign design =
      choose_design(designs, table, job, rows, groups, thread_count(options.threads));
  write_design(draft.data, design);
  report_design(draft, design);
  job.leans_linear = design.leans_linear;
  if (design.inputs == data.table.inputs && design.label_scale == data.table.label_scale)
    return learnt;
  table.set_encoding(design.inputs, design.label_scale);
  learnt = table.learn(rows, groups);
  job.inputs = learnt.width();
  return learnt;
}

/// Reads the examples as training will, by the rules that the config has after its overrides.
void add_examples(Draft& draft, LabelledTable& table, const DataConfig& data, Index members,
                  const ProposeOptions& options) {
  const std::vector<Split> splits =
      split_for_members(table.strata(), data, members, read_split_keys(table.sheet(), data));
  const std::vector<Index>& training_rows = splits.front().train;
  TableJob job{.rows = std::ssize(training_rows),
               .outputs = std::max(std::ssize(table.classes()), std::ssize(table.label_columns())),
               .task = table.task(),
               .members = members,
               .has_validation = data.validation.has_value()};
  job.most_epochs = count_so_far("epochs", job.most_epochs, options);
  const TablePreprocessing preprocessing =
      design_table(draft, table, job, rows_of_members(splits), data, options);
  const std::vector<Index> rows = all_rows(table.groups().size());
  (void)table.features(rows, preprocessing);
  (void)table.labels(rows, preprocessing, table.classes());
  report_inputs(draft, preprocessing);
  std::vector<std::string> notes = table.notes();
  std::ranges::move(notes_on_other_files(data, table, preprocessing), std::back_inserter(notes));
  draft.lines.insert(draft.lines.end(), notes.begin(), notes.end());
  draft.findings.update({{"empty_cells", table.cell_notes().empty.count()}, {"notes", notes}});
  for (const std::string& line : table.scarcities(rows_of_members(splits)))
    draft.lines.push_back("warning: " + line);
  if (takes_table_recipe(table)) {
    add_table_recipe(draft, job);
    fit_warmup(draft, job.rows, options);
  } else if (table.groups().are_series()) {
    add_series_network(draft, job.inputs, table.groups().lengths_of(training_rows), job.outputs);
  } else {
    add_text_network(draft, preprocessing, job.rows, job.outputs, job.task);
  }
}

/// Returns how many members there are to be.
Index choose_validation(Draft& draft, const LabelledTable& table, const ProposeOptions& options) {
  // A few series held out would give a figure that is mostly noise, and training would miss them.
  constexpr Index series_to_spare = 500;
  const bool are_series = table.groups().are_series();
  if (!are_series || table.groups().size() >= series_to_spare) draft.choose_split(table.strata());
  const Index usual = takes_table_recipe(table) ? members_for(table.strata()) : 1;
  const Index members = members_so_far(usual, options);
  if (members > 1) {
    draft.data["validation"] = {
        {"type", "split"}, {"fraction", 1.0 / static_cast<double>(std::max<Index>(members, 5))}};
  }
  split_by_column(draft, table.sheet(), options);
  const std::optional<DataSource> validation = overridden_data(draft.data, options).validation;
  draft.report_validation(validation);
  if (members > 1 && validation && validation->type == DataFormat::split &&
      validation->time.empty()) {
    draft.lines.back() += "; each member holds out another part";
  }
  return members;
}

/// Writes their names as the sheet spells them.
std::vector<Index> choose_labels(Draft& draft, const Sheet& sheet, const DataSource& source) {
  const std::vector labels =
      source.label.empty() ? std::vector{likely_label(sheet)} : label_columns_of(sheet, source);
  Json names = Json::array();
  for (const Index label : labels) names.push_back(sheet.names()[label]);
  draft.data["train"]["label"] = labels.size() > 1 ? names : names.front();
  return labels;
}

bool are_amounts(const Sheet& sheet, const std::vector<Index>& labels, const TableRules& rules) {
  if (labels.size() == 1) {
    const ColumnSurvey& label = rules.label();
    return label.is_numeric && (!label.unit.empty() || holds_amounts(sheet, labels.front()));
  }
  if (std::ranges::all_of(labels, [&](Index label) { return holds_flags(sheet, label); }))
    return false;
  for (const Index label : labels) require_numbers_as_label(sheet, label);
  return true;
}

void list_known_kinds(Json& data, const TypedFrame* rows) {
  if (rows == nullptr) return;
  for (const std::string& name : rows->numeric) data["table"]["numeric"].push_back(name);
  for (const std::string& name : rows->categorical) data["table"]["categorical"].push_back(name);
}

void complete_draft(Draft& draft, const std::string& file, const ProposeOptions& options,
                    const TypedFrame* rows) {
  DataConfig given = data_so_far(draft, options);
  if (!given.table.forecast && given.table.sequence.empty()) {
    draft.data["table"]["inputs"] = "rich";
    given = data_so_far(draft, options);
  }
  const DataSource source = given.train.value_or(DataSource{});
  Sheet sheet = rows != nullptr ? Sheet(rows->frame, given.table, nullptr)
                                : open_for_survey(file, source.label, given.table);
  const std::vector<Index> labels = choose_labels(draft, sheet, source);
  if (given.table.forecast)
    return complete_forecast(draft, std::move(sheet), labels.front(), options);
  const TableRules rules(sheet, labels.front(), given.table, {labels.begin() + 1, labels.end()});
  const bool is_regression =
      options.is_regression ? *options.is_regression : are_amounts(sheet, labels, rules);
  draft.data["table"] = rules.to_json(sheet, is_regression);
  list_known_kinds(draft.data, rows);
  ignore_group(draft, sheet, options);
  sheet.set_rules(data_so_far(draft, options).table);

  LabelledTable table = labels.size() > 1
                            ? LabelledTable(std::move(sheet), labels, is_regression)
                            : LabelledTable(std::move(sheet), labels.front(), is_regression, {});
  report_layout(draft, table.sheet());
  if (table.groups().are_series()) report_series(draft, table);
  report_label(draft, table);
  const Index members = choose_validation(draft, table, options);
  const DataConfig data = overridden_data(draft.data, options);
  report_column_splits(draft, table.sheet(), table.strata(), data);
  rules.report(draft, table.sheet());
  add_examples(draft, table, data, members, options);
  report_leaks(draft, table);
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

void require_numbers_as_label(const Sheet& sheet, Index column) {
  if (survey_column(sheet, column, /*is_categorical=*/false).is_numeric) return;
  if (std::ranges::count(sheet.rules().numeric, sheet.names()[column]) > 0) return;
  const Index row = first_other_than_flag(sheet, column).value_or(0);
  sheet.fail(row, column,
             fmt::format("{} does not fit: several columns of labels must all hold numbers, or all "
                         "say yes or no; a column of classes must be the only label, so train a "
                         "model for each",
                         in_quotes(sheet.text(row, column))));
}

DataConfig data_so_far(const Draft& draft, const ProposeOptions& options) {
  Json data = draft.data;
  data["validation"] = {{"type", "split"}};
  return overridden_data(data, options);
}

Draft propose_for_table(const std::string& file, const ProposeOptions& options,
                        const TypedFrame* rows) {
  Draft draft;
  draft.data["train"] = {
      {"type", "csv"}, {"path", path_in_config(file, options)}, {"label", options.label}};
  if (!options.more_labels.empty()) {
    Json& labels = draft.data["train"]["label"] = options.more_labels;
    labels.insert(labels.begin(), options.label);
  }
  if (!options.text.empty()) draft.data["table"]["text"] = options.text;
  if (!options.sequence.empty()) draft.data["table"]["sequence"] = options.sequence;
  if (options.forecast != 0) draft.data["table"]["forecast"]["horizon"] = options.forecast;
  list_known_kinds(draft.data, rows);
  const std::optional<DataSource> source = data_so_far(draft, options).train;
  const std::filesystem::path own =
      options.out.parent_path() / draft.data["train"]["path"].get<std::string>();
  if (!source || source->type != DataFormat::csv) {
    throw InputError("overrides: data.train must stay a table; leave its type alone");
  }
  // The config's folder may not exist yet, so the file is opened by the caller's own path.
  const std::string path = source->path == own ? file : source->path.string();
  naming(path, [&] { complete_draft(draft, path, options, rows); });
  return draft;
}

}  // namespace lamina::training
