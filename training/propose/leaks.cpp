#include "training/propose/leaks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/interruption.hpp"
#include "core/random.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/number.hpp"
#include "training/propose/column_survey.hpp"
#include "training/propose/linear_formula.hpp"
#include "training/propose/lone_column.hpp"

namespace lamina::training {
namespace {

constexpr double no_cell = std::numeric_limits<double>::quiet_NaN();

struct Leak {
  std::vector<std::string> columns;
  /// One of "empty", "values", "thresholds", "order" and "formula".
  std::string kind;
  std::string seen;
};

/// The sampled cells of an input.
struct SampledColumn {
  std::string name{};
  bool is_numeric = false;
  /// Numbers, or the ids of categories, or `no_cell`.
  std::vector<double> cells{};
  Index filled = 0;
  Index different = 0;
  bool are_whole = true;
};

/// Some examples in a random order. Each class has the same room, so a rare one is there in full.
struct LeakSample {
  std::vector<Index> rows{};
  /// Numbers, or the ids of classes.
  std::vector<double> labels{};
  /// For each class, how many examples a sampled one stands for.
  std::vector<double> weights{};

  /// `which` is a place among the table's labels.
  LeakSample(const LabelledTable& table, Index which) {
    const Index count = std::ssize(table.label_columns());
    constexpr Index most_cells = 400'000;
    const Index wanted = std::clamp<Index>(most_cells / table.sheet().columns(), 60, 4000);
    const Index classes = std::max<Index>(std::ssize(table.classes()), 1);
    const auto room = static_cast<double>(std::max<Index>(wanted / classes, 4));
    const bool takes_all = table.groups().size() <= wanted;
    std::vector<Index> examples = all_rows(table.groups().size());
    Random(stream_key(0, Stream::shuffle, 0)).shuffle(examples);
    weights.resize(classes);
    for (const Index example : examples) {
      const Index stratum = table.strata()[example];
      if (++weights[stratum] > room && !takes_all) continue;
      rows.push_back(table.groups()[example].front());
      labels.push_back(table.classes().empty() ? table.numbers()[example * count + which]
                                               : static_cast<double>(stratum));
    }
    for (double& weight : weights) weight = takes_all ? 1 : std::max(weight / room, 1.0);
  }
};

SampledColumn sample_column(const Sheet& sheet, Index column, const std::vector<Index>& rows) {
  const TableOptions& rules = sheet.rules();
  const bool is_text = rules.text && sheet.is_among(column, *rules.text);
  SampledColumn sampled{.name = sheet.names()[column],
                        .is_numeric = sheet.is_among(column, rules.numeric) ||
                                      (!is_text && !sheet.is_among(column, rules.categorical) &&
                                       is_numeric(sheet, column, rows))};
  NameIndex categories;
  std::set<double> different;
  for (const Index row : rows) {
    double& cell = sampled.cells.emplace_back(no_cell);
    if (sampled.is_numeric) {
      cell = sheet.number(row, column).value_or(no_cell);
    } else if (!sheet.lacks_number(row, column)) {
      // Words are meant to tell the label, so all that counts of a text is that it is there.
      cell = is_text ? 0 : static_cast<double>(categories.intern(sheet.spelling(row, column)));
    }
    if (std::isnan(cell)) continue;
    ++sampled.filled;
    different.insert(cell);
    sampled.are_whole = sampled.are_whole && cell == std::floor(cell);
  }
  sampled.different = std::ssize(different);
  return sampled;
}

/// As in `"a" + 2.5 * "b" - 1`.
std::string formula_text(const LinearFormula& formula, const std::vector<std::string>& names) {
  std::string text;
  const auto add = [&](double factor, const std::string& name) {
    text += factor < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    const std::string size = fmt::format("{:.4g}", std::abs(factor));
    text += name.empty() ? size : size == "1" ? name : fmt::format("{} * {}", size, name);
  };
  for (std::size_t i = 0; i < names.size(); ++i) add(formula.terms[i].factor, in_quotes(names[i]));
  if (formula.constant != 0) add(formula.constant, "");
  return text;
}

class LeakFinder {
 public:
  LeakFinder(const LabelledTable& table, Index which)
      : table_(table),
        label_(in_quotes(table.sheet().names()[table.label_columns()[which]])),
        sample_(table, which),
        judge_(sample_.weights, table.sheet().columns()),
        amounts_(amounts_of_labels()) {
    const Sheet& sheet = table.sheet();
    std::vector<SampledColumn> numeric;
    for (Index column = 0; column < sheet.columns(); ++column) {
      if (std::ranges::count(table.label_columns(), column) > 0 ||
          sheet.is_among(column, sheet.rules().ignore) ||
          sheet.is_among(column, {sheet.rules().sequence})) {
        continue;
      }
      allow_interruption();
      SampledColumn sampled = sample_column(sheet, column, sample_.rows);
      if (!check_alone(sampled) && sampled.is_numeric) numeric.push_back(std::move(sampled));
    }
    check_together(numeric);
  }

  std::vector<Leak> leaks;
  /// Columns whose many values each have one label, as those that name a patient do.
  std::vector<std::string> groups;

 private:
  [[nodiscard]] Index examples() const { return std::ssize(sample_.rows); }
  [[nodiscard]] bool has_classes() const { return !table_.classes().empty(); }

  /// Classes may be numbers too. Empty if they are not.
  [[nodiscard]] std::vector<double> amounts_of_labels() const {
    std::vector<double> amounts = sample_.labels;
    if (!has_classes()) return amounts;
    for (double& amount : amounts) {
      const std::optional<double> number =
          parse_number(table_.classes()[static_cast<Index>(amount)], DecimalMark::point);
      if (!number) return {};
      amount = *number;
    }
    return amounts;
  }

  /// Leaves out the examples for which `cell_for` gives `no_cell`.
  template <class CellFor>
  [[nodiscard]] std::vector<CellAndLabel> paired(const SampledColumn& column,
                                                 const CellFor& cell_for) const {
    std::vector<CellAndLabel> pairs;
    for (Index i = 0; i < examples(); ++i) {
      const double cell = cell_for(column.cells[i]);
      if (!std::isnan(cell)) pairs.push_back({cell, sample_.labels[i]});
    }
    return pairs;
  }

  bool add(const SampledColumn& column, std::string kind, std::string seen) {
    leaks.push_back({{column.name}, std::move(kind), std::move(seen)});
    return true;
  }

  /// Returns whether the column is dealt with.
  bool check_alone(const SampledColumn& column) {
    if (has_classes() && check_empty_cells(column)) return true;
    if (2 * column.filled < examples() || column.different < 2) return false;
    const std::vector<CellAndLabel> pairs = paired(column, [](double cell) { return cell; });
    const bool has_many = column.different > std::max<Index>(20, 4 * std::ssize(table_.classes()));
    if (has_many && (is_named_like_an_id(column.name) || counts_up(column))) {
      if (settled_by_values(pairs)) groups.push_back(column.name);
      return true;
    }
    if (column.is_numeric && (check_formula({&column}) || check_order(column, pairs))) return true;
    if (column.is_numeric && (has_many || !column.are_whole)) return false;
    const std::optional<std::string> seen = settled_by_values(pairs);
    if (seen && has_many) groups.push_back(column.name);
    return seen && add(column, "values", *seen);
  }

  bool check_empty_cells(const SampledColumn& column) {
    for (const bool is_empty : {true, false}) {
      const std::optional<Index> found = judge_.class_marked_by(
          paired(column, [&](double cell) { return std::isnan(cell) == is_empty ? 1.0 : 0.0; }));
      if (!found) continue;
      return add(
          column, "empty",
          fmt::format("it is {} where {} is {}, and hardly ever elsewhere",
                      is_empty ? "empty" : "filled", label_, in_quotes(table_.classes()[*found])));
    }
    return false;
  }

  [[nodiscard]] std::optional<std::string> settled_by_values(
      const std::vector<CellAndLabel>& pairs) const {
    const std::string seen = fmt::format("each of its values goes with one {}", label_);
    if (has_classes()) {
      const std::optional<Agreement> fit = judge_.by_values(pairs);
      return fit ? std::optional(seen + in_how_many(*fit)) : std::nullopt;
    }
    return is_settled_by_values(pairs) ? std::optional(seen + ", or nearly") : std::nullopt;
  }

  bool check_order(const SampledColumn& column, const std::vector<CellAndLabel>& pairs) {
    if (numbers_the_rows(column)) return false;
    if (!has_classes()) {
      return is_settled_by_order(pairs) &&
             add(column, "order", fmt::format("{} is a function of it, or nearly", label_));
    }
    const std::optional<Agreement> fit = judge_.by_ranges(pairs);
    return fit && add(column, "thresholds",
                      fmt::format("thresholds on it give {}{}", label_, in_how_many(*fit)));
  }

  [[nodiscard]] std::vector<double> in_file_order(const SampledColumn& column) const {
    std::vector<Index> order = all_rows(examples());
    std::ranges::sort(order, {}, [&](Index i) { return sample_.rows[i]; });
    std::vector<double> cells(order.size());
    std::ranges::transform(order, cells.begin(), [&](Index i) { return column.cells[i]; });
    return cells;
  }

  /// As in 1, 1, 2, 2, 2, 3, which numbers the subjects.
  [[nodiscard]] bool counts_up(const SampledColumn& column) const {
    if (!column.is_numeric || !column.are_whole || 2 * column.different > examples()) return false;
    const std::vector<double> cells = in_file_order(column);
    const auto jumps = [](double cell, double next) { return next != cell && next != cell + 1; };
    return cells.front() <= 1 && std::ranges::adjacent_find(cells, jumps) == cells.end();
  }

  /// Such a column follows the label in any file that is sorted by that, or in any steady trend.
  [[nodiscard]] bool numbers_the_rows(const SampledColumn& column) const {
    return column.different == examples() &&
           (column.are_whole || is_named_like_a_time(column.name)) &&
           std::ranges::is_sorted(in_file_order(column));
  }

  [[nodiscard]] std::string in_how_many(Agreement fit) const {
    return fmt::format(", in {} of {} examples{}", fit.right, fit.examples,
                       fit.examples < table_.groups().size() ? " that were checked" : "");
  }

  /// Columns with gaps cost the examples that have those, so the fullest are tried first.
  void check_together(const std::vector<SampledColumn>& numeric) {
    std::size_t tried = 1;
    for (const Index per_cent : {100, 95, 70}) {
      std::vector<const SampledColumn*> columns;
      for (const SampledColumn& column : numeric) {
        if (100 * column.filled >= per_cent * examples()) columns.push_back(&column);
      }
      if (columns.size() > tried && check_formula(columns)) return;
      tried = std::max(tried, columns.size());
    }
  }

  bool check_formula(const std::vector<const SampledColumn*>& columns) {
    std::vector<std::vector<double>> cells(columns.size());
    std::vector<double> target;
    for (std::size_t i = 0; i < amounts_.size(); ++i) {
      if (std::ranges::any_of(columns, [i](auto* one) { return std::isnan(one->cells[i]); }))
        continue;
      for (std::size_t c = 0; c < columns.size(); ++c) cells[c].push_back(columns[c]->cells[i]);
      target.push_back(amounts_[i]);
    }
    const std::optional<LinearFormula> formula = exact_formula(cells, target);
    if (!formula) return false;
    std::vector<std::string> names;
    for (const LinearFormula::Term& term : formula->terms)
      names.push_back(columns[term.column]->name);
    leaks.push_back(
        {names, "formula", fmt::format("{} = {}", label_, formula_text(*formula, names))});
    return true;
  }

  const LabelledTable& table_;
  std::string label_;
  LeakSample sample_;
  ClassJudge judge_;
  std::vector<double> amounts_;
};

std::string warning_of_leak(const Leak& leak) {
  const bool is_one = leak.columns.size() == 1;
  return fmt::format(
      "warning: {} {} the label away: {}. If {} not known at the time of a prediction, add {} to "
      "data.table.ignore",
      listed(leak.columns), is_one ? "gives" : "together give", leak.seen,
      is_one ? "it is" : "they are", is_one ? "it" : "them");
}

void report_found_leaks(Draft& draft, const LeakFinder& found) {
  constexpr std::size_t most_shown = 8;
  Json& findings = draft.findings["leaks"];
  if (findings.is_null()) findings = Json::array();
  std::vector<std::string> others;
  for (std::size_t i = 0; i < found.leaks.size(); ++i) {
    const Leak& leak = found.leaks[i];
    findings.push_back({{"columns", leak.columns}, {"kind", leak.kind}, {"seen", leak.seen}});
    if (i < most_shown) {
      draft.lines.push_back(warning_of_leak(leak));
    } else {
      others.insert(others.end(), leak.columns.begin(), leak.columns.end());
    }
  }
  if (!others.empty()) {
    draft.lines.push_back(
        fmt::format("warning: {} more do so too: {}", others.size(), listed(others, 12)));
  }
  if (found.groups.empty() || draft.findings.contains("held_out")) return;
  draft.lines.push_back(fmt::format(
      "examples that share a cell of {} share their label; if new examples will have new cells "
      "there, name it as the split's group",
      in_quotes(found.groups.front())));
}

}  // namespace

void report_leaks(Draft& draft, const LabelledTable& table) {
  constexpr Index most_labels = 16;
  for (Index which = 0; which < std::min(std::ssize(table.label_columns()), most_labels); ++which) {
    report_found_leaks(draft, LeakFinder(table, which));
  }
}

}  // namespace lamina::training
