#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <string>

#include "training/report/html.hpp"
#include "training/report/importance.hpp"

namespace lamina::training {
namespace {

/// `longest` is the rise that fills the width.
std::string importance_bar(const ColumnImportance& column, double longest) {
  const auto per_cent = [&](double rise) {
    return longest > 0 ? 100 * std::max(rise, 0.0) / longest : 0;
  };
  return fmt::format(
      "<svg width='100%' height='14' aria-hidden='true'>"
      "<rect width='{:.2f}%' height='14' fill='#7aa7e0'/>"
      "<line x1='{:.2f}%' x2='{:.2f}%' y1='7' y2='7' stroke='#1d2430' stroke-width='2'/></svg>",
      per_cent(column.rise), per_cent(column.rise - column.spread),
      per_cent(column.rise + column.spread));
}

}  // namespace

std::string importance_section(const Importance& importance) {
  constexpr std::size_t most_shown = 20;
  const std::string head = "<h3>Importance of the columns</h3>";
  const std::span<const ColumnImportance> all = importance.columns;
  if (all.empty()) {
    return head +
           "<p class='note'>It is not measured, since that would take too long with this network "
           "and so many columns.</p>\n";
  }
  const auto shown = all.first(std::min(all.size(), most_shown));
  double longest = 0;
  for (const ColumnImportance& column : shown)
    longest = std::max(longest, column.rise + column.spread);
  std::string rows;
  for (const ColumnImportance& column : shown) {
    rows += fmt::format(
        "<tr><td>{}</td><td class='number'>{}</td><td class='number'>± {:.2g}</td>"
        "<td style='width: 45%'>{}</td></tr>\n",
        shortened(column.name, 60), figure_text(column.rise), column.spread,
        importance_bar(column, longest));
  }
  const std::size_t rest = all.size() - shown.size();
  return fmt::format(
      "{}<p class='note'>How much the loss of {} rises when one column is shuffled between {} "
      "examples: the mean and the standard deviation of {} shuffles. It shows what this model "
      "relies "
      "on, so columns that say the same may each look small.</p>\n"
      "<table style='width: 100%; max-width: 860px'><tr><th>column</th><th class='number'>rise</th>"
      "<th class='number'>spread</th><th></th></tr>\n{}</table>\n{}",
      head, figure_text(importance.loss), count_text(importance.examples), importance.shuffles,
      rows,
      rest == 0 ? ""
                : fmt::format("<p class='note'>And {} more, with a rise of at most {}.</p>\n",
                              count_text(static_cast<long long>(rest)),
                              figure_text(all[shown.size()].rise)));
}

}  // namespace lamina::training
