#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/encoded_rows.hpp"
#include "training/propose/column_survey.hpp"
#include "training/propose/draft.hpp"
#include "training/propose/table_network.hpp"

namespace lamina::training {
namespace {

std::vector<std::string> choose_ignored(Draft& draft, const Sheet& sheet, Index label,
                                        const TableOptions& options) {
  const NameIndex categorical(options.categorical);
  std::vector<std::string> ignored;
  std::vector<std::string> lines;
  for (Index column = 0; column < sheet.columns(); ++column) {
    const std::string& name = sheet.names()[column];
    if (column == label || categorical.find(name)) continue;
    if (const auto reason = reason_to_ignore(sheet, column)) {
      ignored.push_back(name);
      lines.push_back(fmt::format("{} {}, so it is ignored", printable(in_quotes(name)), *reason));
    }
  }
  if (std::ssize(ignored) == sheet.columns() - 1) return {};  // something must be left
  std::ranges::copy(lines, std::back_inserter(draft.lines));
  return ignored;
}

void add_columns(Draft& draft, const Sheet& sheet, const TablePreprocessing& table) {
  std::vector<std::string> numeric;
  std::vector<std::string> categorical;
  std::vector<std::string> with_gaps;
  Index empty_cells = 0;
  for (const ColumnEncoding& column : table.columns) {
    (column.scaling ? numeric : categorical).push_back(column.name);
    const Index count =
        count_empty_cells(sheet, sheet.column(column.name, "input"), column.scaling.has_value());
    if (count > 0) with_gaps.push_back(column.name);
    empty_cells += count;
  }
  const auto report = [&](std::string_view what, const std::vector<std::string>& names) {
    if (!names.empty())
      draft.lines.push_back(fmt::format("{}: {}", what, printable(listed(names, 12))));
  };
  report("numeric columns", numeric);
  report("categorical columns", categorical);
  report(fmt::format("empty cells, to be filled: {}, in the columns", empty_cells), with_gaps);
  draft.data["table"]["empty_cells"] = empty_cells > 0 ? "fill" : "error";
  draft.findings.update(
      {{"numeric", numeric}, {"categorical", categorical}, {"empty_cells", empty_cells}});
}

/// Reports the label, and returns each row's class: 0 for regression.
std::vector<Index> add_label(Draft& draft, const Sheet& sheet, Index label, bool is_regression) {
  const std::string name = printable(in_quotes(sheet.names()[label]));
  draft.findings["label"] = sheet.names()[label];
  draft.findings["task"] = is_regression ? "regression" : "classification";
  if (is_regression) {
    const auto [least, most] = std::ranges::minmax(numeric_labels(sheet, label));
    draft.lines.push_back(fmt::format(
        "label: {}, a number from {} to {} (regression); another label or task can be chosen", name,
        least, most));
    return std::vector<Index>(sheet.rows());
  }
  RowClasses classes = classes_of(sheet, label);
  const Index count = std::ssize(classes.names);
  if (count < 2 || (count > 10 && 2 * count > sheet.rows())) {
    throw InputError(
        fmt::format("the label {} has {} in {} rows, so there is nothing to learn; choose another "
                    "label. The columns are {}",
                    name, count < 2 ? "one value" : fmt::format("{} values", count), sheet.rows(),
                    listed(sheet.names())));
  }
  draft.lines.push_back(
      fmt::format("label: {} (classification); another label or task can be chosen", name));
  draft.add_classes(classes.names, classes.of_row);
  return std::move(classes.of_row);
}

Tensor labels_of(const Sheet& sheet, const TablePreprocessing& table,
                 const std::vector<Index>& classes, const std::vector<Index>& rows) {
  const Index label = sheet.column(table.label, "the label");
  std::vector<double> values(rows.size());
  std::ranges::transform(rows, values.begin(), [&](Index row) {
    if (!table.label_scaling) return static_cast<double>(classes[row]);
    return table.label_scaling->apply(sheet.number(row, label).value_or(0));
  });
  return {{std::ssize(rows)}, values};
}

Draft draft_for(const Sheet& sheet, Json source, const ProposeOptions& options) {
  const Index label =
      options.label.empty() ? likely_label(sheet) : sheet.column(options.label, "the label");
  const bool is_regression =
      options.is_regression ? *options.is_regression : looks_like_regression(sheet, label);
  Draft draft;
  draft.findings["examples"] = sheet.rows();
  draft.lines.push_back(fmt::format("{} rows of {} columns", sheet.rows(), sheet.columns()));
  const std::vector<Index> strata = add_label(draft, sheet, label, is_regression);
  source["label"] = sheet.names()[label];
  draft.data["train"] = source;
  draft.add_split(strata);
  const auto ignored =
      choose_ignored(draft, sheet, label, overridden_data(draft.data, options).table);
  draft.findings["ignored"] = ignored;
  draft.data["table"] = {
      {"ignore", ignored}, {"empty_cells", "fill"}, {"unseen_categories", "ignore"}};

  const DataConfig data = overridden_data(draft.data, options);
  std::vector<Index> rows = split_rows(strata, data).train;
  const TablePreprocessing table = learn_columns(sheet, rows, label, is_regression, data.table);
  const EncodedRows encoded(sheet, all_rows(sheet.rows()), table, data.table);
  add_columns(draft, sheet, table);

  const Index examples = std::ssize(rows);
  const Index batch_size = examples < 5000 ? 32 : 128;
  const Index epochs = std::clamp<Index>(ceil_div(4000, ceil_div(examples, batch_size)), 20, 300);
  TableNetwork network{.features = table.width(), .outputs = std::ranges::max(strata) + 1};
  Random(stream_key(0, Stream::shuffle, 0)).shuffle(rows);
  rows.resize(std::min(examples, rows_for_trials(network)));
  DataSet sample{.labels = labels_of(sheet, table, strata, rows)};
  encoded.gather(rows, DType::float32, sample.features);
  network.penalty = choose_penalty(network, sample);
  draft.network = network.to_json(examples, batch_size, epochs);
  draft.training = {{"batch_size", batch_size}, {"epochs", epochs}};
  // A checkpoint waits for the disk, which takes longer than a small table's epoch.
  if (constexpr Index steps = 1000; examples < steps * batch_size) {
    draft.training["checkpoint_every"] = steps;
  }
  return draft;
}

}  // namespace

Draft propose_for_table(const std::string& file, const ProposeOptions& options) {
  const Json source{
      {"type", "csv"}, {"path", path_in_config(file, options)}, {"label", options.label}};
  const DataConfig data =
      overridden_data({{"train", source}, {"validation", {{"type", "split"}}}}, options);
  return naming(file, [&] {
    std::vector<std::string> expected;
    if (!options.label.empty()) expected.push_back(options.label);
    return draft_for(Sheet(file, data.table, expected), source, options);
  });
}

}  // namespace lamina::training
