#include "training/report/classes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

#include "training/report/html.hpp"

namespace lamina::training {
namespace {

using Names = std::span<const std::string>;

constexpr std::size_t most_drawn = 100;  // classes in the matrix
constexpr std::size_t most_in_id_order = 20;
constexpr std::size_t most_listed_confusions = 10;
constexpr std::size_t longest_label = 20;

struct Confusion {
  Index actual = 0;
  Index predicted = 0;
  Index count = 0;
};

/// The cells of the matrix that are not zero, and the sum of each row.
struct Tally {
  std::vector<Confusion> cells;
  std::vector<Index> examples;
  bool are_pixels;

  explicit Tally(const Evaluation& evaluation)
      : examples(evaluation.classes()), are_pixels(evaluation.is_segmentation()) {
    for (const auto& [classes, count] : evaluation.confusion()) {
      cells.push_back({classes.first, classes.second, count});
      examples[classes.first] += count;
    }
  }

  [[nodiscard]] double share_of(const Confusion& cell) const {
    return static_cast<double>(cell.count) / static_cast<double>(examples[cell.actual]);
  }
};

std::vector<Index> all_ids(const Evaluation& evaluation) {
  std::vector<Index> ids(evaluation.classes());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

/// Classes with no examples come last, because their F1 of 0 says nothing.
std::vector<Index> weakest_first(const Evaluation& evaluation, const Tally& tally) {
  std::vector<Index> ids = all_ids(evaluation);
  std::ranges::sort(ids, {}, [&](Index id) {
    return std::tuple(tally.examples[id] == 0, evaluation.f1(id), id);
  });
  return ids;
}

class Matrix {
 public:
  /// `ids` are the classes to draw, in rising order.
  Matrix(const Tally& tally, Names names, std::vector<Index> ids)
      : tally_(tally),
        names_(names),
        ids_(std::move(ids)),
        cell_(std::clamp<Index>(860 / std::ssize(ids_), 10, ids_.size() <= 5 ? 72 : 44)),
        font_(std::min<Index>(cell_ - 1, 13)) {
    std::size_t longest = 0;
    for (const Index id : ids_) longest = std::max(longest, names[id].size());
    margin_ = 32 + static_cast<Index>(std::min(longest, longest_label)) * font_ * 13 / 20;
  }

  [[nodiscard]] std::string svg() const {
    const Index side = cell_ * std::ssize(ids_);
    std::string parts = fmt::format(
        "<rect class='ground' x='{0}' y='{0}' width='{1}' height='{1}'/>"
        "<text class='side' x='{2}' y='13'>predicted</text>"
        "<text class='side' transform='translate(13,{2})rotate(-90)'>actual</text>\n",
        margin_, side, margin_ + side / 2);
    for (const Index id : ids_) parts += labels(id);
    for (const Confusion& cell : tally_.cells) {
      if (is_drawn(cell.actual) && is_drawn(cell.predicted)) parts += square(cell);
    }
    return fmt::format(
        "<svg class='matrix' width='{0}' viewBox='0 0 {0} {0}' font-size='{1}' role='img' "
        "aria-label='Confusion matrix'>{2}</svg>\n",
        margin_ + side + 1, font_, parts);
  }

 private:
  [[nodiscard]] bool is_drawn(Index id) const { return std::ranges::binary_search(ids_, id); }
  [[nodiscard]] Index edge_of(Index id) const {
    return margin_ + cell_ * (std::ranges::lower_bound(ids_, id) - ids_.begin());
  }

  [[nodiscard]] std::string labels(Index id) const {
    return fmt::format(
        "<text x='{0}' y='{1}' text-anchor='end'>{2}</text>"
        "<text transform='translate({1},{0})rotate(-90)'>{2}</text>\n",
        margin_ - 5, edge_of(id) + cell_ / 2 + font_ / 3, shortened(names_[id], longest_label));
  }

  [[nodiscard]] std::string square(const Confusion& cell) const {
    const double share = tally_.share_of(cell);
    const Index x = edge_of(cell.predicted);
    const Index y = edge_of(cell.actual);
    const std::string count = std::to_string(cell.count);
    std::string number;
    // Pixels come in numbers that no cell has room for.
    const std::string shown = tally_.are_pixels ? fmt::format("{:.0f}%", 100 * share) : count;
    if (cell_ >= 20 && std::ssize(shown) * font_ * 13 / 20 < cell_ && shown != "0%") {
      number = fmt::format("<text class='count{}' x='{}' y='{}'>{}</text>",
                           share > 0.6 ? " light" : "", x + cell_ / 2, y + cell_ / 2 + 4, shown);
    }
    // Even one mistake in a thousand stays visible.
    return fmt::format(
        "<g><title>{0} taken for {1}: {2} ({3:.1f}%)</title><rect class='{4}' x='{5}' y='{6}' "
        "width='{7}' height='{7}' opacity='{8:.2f}'/>{9}</g>\n",
        escaped(names_[cell.actual]), escaped(names_[cell.predicted]), count, 100 * share,
        cell.actual == cell.predicted ? "right" : "wrong", x, y, cell_, 0.15 + 0.85 * share,
        number);
  }

  const Tally& tally_;
  Names names_;
  std::vector<Index> ids_;
  Index cell_;
  Index font_;
  Index margin_ = 0;
};

std::string matrix_section(const Evaluation& evaluation, const Tally& tally, Names names) {
  std::vector<Index> ids = weakest_first(evaluation, tally);
  std::string remark;
  if (ids.size() > most_drawn) {
    remark = fmt::format(" These are the {} weakest of {} classes.", most_drawn, ids.size());
    ids.resize(most_drawn);
  }
  std::ranges::sort(ids);
  return fmt::format(
      "<h3>Confusion matrix</h3><p class='note'>A darker cell is a larger share of its row: blue "
      "is right and red is wrong. Point at a cell for its figures.{}</p>\n{}",
      remark, Matrix(tally, names, std::move(ids)).svg());
}

std::string confusions_section(const Tally& tally, Names names) {
  std::vector<Confusion> cells = tally.cells;
  std::erase_if(cells, [](const Confusion& cell) { return cell.actual == cell.predicted; });
  if (names.size() <= 2 || cells.empty()) return {};
  std::ranges::sort(cells, {}, [](const Confusion& cell) {
    return std::tuple(-cell.count, cell.actual, cell.predicted);
  });
  cells.resize(std::min(cells.size(), most_listed_confusions));
  HtmlTable table(
      {"actual", "taken for", tally.are_pixels ? ">pixels" : ">examples", ">share of the class"});
  for (const Confusion& cell : cells) {
    table.add({names[cell.actual], names[cell.predicted], count_text(cell.count),
               fmt::format("{:.1f}%", 100 * tally.share_of(cell))});
  }
  return fmt::format("<h3>Commonest confusions</h3>\n{}", table.html());
}

std::string per_class_section(const Evaluation& evaluation, const Comparison& comparison,
                              const Tally& tally, Names names) {
  const bool is_long = names.size() > most_in_id_order;
  std::vector<std::string_view> headings{"class", ">examples", ">precision", ">recall", ">F1"};
  if (comparison.ranks_examples())
    headings.insert(headings.end(), {">ROC AUC", ">average precision"});
  HtmlTable table(headings);
  for (const Index id : is_long ? weakest_first(evaluation, tally) : all_ids(evaluation)) {
    std::vector row{names[id], count_text(tally.examples[id]), ratio_text(evaluation.precision(id)),
                    ratio_text(evaluation.recall(id)), ratio_text(evaluation.f1(id))};
    if (comparison.ranks_examples()) {
      const RankFigures ranks = comparison.of_class(id);
      row.insert(row.end(), {ratio_text(ranks.roc_auc), ratio_text(ranks.average_precision)});
    }
    table.add(row);
  }
  return fmt::format(
      "<h3>Each class</h3><p class='note'>The means are {} for precision, {} for recall and {} "
      "for F1.{}</p>\n{}",
      ratio_text(evaluation.precision()), ratio_text(evaluation.recall()),
      ratio_text(evaluation.f1()), is_long ? " The weakest classes come first." : "", table.html());
}

}  // namespace

std::string class_sections(const Evaluation& evaluation, const Comparison& comparison,
                           Names names) {
  const Tally tally(evaluation);
  return fmt::format(
      "{}<div class='columns wide'><section>{}</section><section>{}</section></div>\n",
      matrix_section(evaluation, tally, names),
      per_class_section(evaluation, comparison, tally, names), confusions_section(tally, names));
}

std::string confusion_matrix_section(const Evaluation& evaluation, Names names) {
  return matrix_section(evaluation, Tally(evaluation), names);
}

std::string commonest_confusions(const Evaluation& evaluation, Names names) {
  return confusions_section(Tally(evaluation), names);
}

}  // namespace lamina::training
