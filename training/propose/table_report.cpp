#include "training/propose/table_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/label_columns.hpp"

namespace lamina::training {
namespace {

void report_dates(Draft& draft, const std::string& name, const ColumnCode& code) {
  constexpr std::string_view words[] = {"time of year", "month",       "day of the month",
                                        "weekday",      "time of day", "hour"};
  std::string line = fmt::format("dates: {}", in_quotes(name));
  if (code.date_order) {
    line +=
        code.date_order == DateOrder::day_first ? ", with the day first" : ", with the month first";
  }
  line += ", as a trend";
  for (std::size_t i = 0; i < code.date_parts.size(); ++i) {
    line += i + 1 < code.date_parts.size() ? ", the " : " and the ";
    line += words[static_cast<std::size_t>(code.date_parts[i])];
  }
  draft.lines.push_back(line);
  draft.findings["dates"].push_back(name);
}

void report_pools(Draft& draft, const TablePreprocessing& preprocessing) {
  std::vector<std::string> pools;
  for (const ColumnEncoding& column : preprocessing.columns) {
    const Index all = std::ssize(column.categories);
    const Index rare = column.code ? all - column.code->common_categories : 0;
    if (rare > 1) pools.push_back(fmt::format("{} ({} of {})", column.name, rare, all));
  }
  if (!pools.empty()) draft.lines.push_back("rare categories, pooled: " + listed(pools, 8));
}

}  // namespace

void report_label(Draft& draft, const LabelledTable& table) {
  const std::vector<Index>& labels = table.label_columns();
  draft.findings["label"] = draft.data["train"]["label"];
  draft.findings["task"] = to_string(table.task());
  if (table.task() == TaskKind::classification) return report_classes(draft, table, labels.front());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    std::vector<double> values;
    for (std::size_t at = i; at < table.numbers().size(); at += labels.size()) {
      values.push_back(table.numbers()[at]);
    }
    const std::string name = in_quotes(table.sheet().names()[labels[i]]);
    const auto [least, most] = std::ranges::minmax(values);
    draft.lines.push_back(
        table.task() == TaskKind::multi_label
            ? fmt::format("label: {}, which {} rows have", name, std::ranges::count(values, 1))
            : fmt::format("label: {}, a number from {} to {} (regression); another label or task "
                          "can be chosen",
                          name, least, most));
  }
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

void report_design(Draft& draft, const TableDesign& design) {
  if (design.label_scale != LabelScale::linear) {
    draft.lines.push_back(
        fmt::format("the network learns the label's {}, which is less skewed "
                    "(data.table.label_scale); predictions and errors are in its own units",
                    design.label_scale == LabelScale::log ? "logarithm" : "square root"));
  }
  if (design.inputs == TableInputs::smooth || design.leans_linear) {
    draft.lines.emplace_back(
        "these rows call for a smoother model than usual, so it is nearer to a linear one");
  }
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
    } else if (column.code && column.code->is_date) {
      report_dates(draft, column.name, *column.code);
    } else {
      (column.scaling ? numeric : categorical).push_back(column.name);
    }
  }
  if (!numeric.empty()) draft.lines.push_back("numeric columns: " + listed(numeric, 12));
  if (!categorical.empty())
    draft.lines.push_back("categorical columns: " + listed(categorical, 12));
  draft.findings.update({{"numeric", numeric}, {"categorical", categorical}});
  report_pools(draft, preprocessing);
}

}  // namespace lamina::training
