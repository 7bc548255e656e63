#include "training/propose/lone_column.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "training/propose/linear_formula.hpp"

namespace lamina::training {
namespace {

/// The labels of the examples that share a cell, in the order in which they came.
using LabelsOfCell = std::vector<double>;

/// Of the mistakes of a constant guess. The strongest honest columns make several times as many.
constexpr double most_mistakes_share = 0.025;

/// In the order of the cells.
std::vector<LabelsOfCell> labels_by_cell(const std::vector<CellAndLabel>& examples) {
  std::map<double, LabelsOfCell> found;
  for (const auto& [cell, label] : examples) found[cell].push_back(label);
  std::vector<LabelsOfCell> lists;
  lists.reserve(found.size());
  for (auto& item : found) lists.push_back(std::move(item.second));
  return lists;
}

/// A value that occurs once says nothing of a new example, but that it is a new value.
std::vector<LabelsOfCell> with_singles_pooled(std::vector<LabelsOfCell> lists) {
  LabelsOfCell singles;
  for (const LabelsOfCell& list : lists) {
    if (list.size() == 1) singles.push_back(list.front());
  }
  std::erase_if(lists, [](const LabelsOfCell& list) { return list.size() == 1; });
  if (!singles.empty()) lists.push_back(std::move(singles));
  return lists;
}

/// The logarithm of the number of orders in which labels with these counts can come.
double nats_of_labels(const std::vector<Index>& counts) {
  double nats = 0;
  double seen = 0;
  for (const Index count : counts) {
    for (Index i = 1; i <= count; ++i) nats += std::log(++seen / static_cast<double>(i));
  }
  return nats;
}

/// Whether each label in a list all but gives the next. It goes by ranks, which no outlier sways.
bool do_neighbours_agree(const std::vector<LabelsOfCell>& lists) {
  constexpr Index least_examples = 25;
  std::vector<double> sorted;
  for (const LabelsOfCell& list : lists) sorted.insert(sorted.end(), list.begin(), list.end());
  std::ranges::sort(sorted);
  const Index telling = count_off_mode(sorted);
  const auto count = static_cast<double>(sorted.size());
  const auto rank_of = [&](double label) {  // from the middle one
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), label);
    return (static_cast<double>((first - sorted.begin()) + (last - sorted.begin())) - count) / 2;
  };
  double variance = 0;
  for (const double label : sorted) variance += std::pow(rank_of(label), 2) / count;
  std::vector<double> errors;
  for (const LabelsOfCell& list : lists) {
    for (std::size_t i = 1; i < list.size(); ++i) {
      errors.push_back(std::pow(rank_of(list[i]) - rank_of(list[i - 1]), 2) / 2);
    }
  }
  if (std::min(telling, std::ssize(errors)) < least_examples) return false;
  // A few are forgiven, as the steps of a staircase or slips in a copy.
  std::ranges::sort(errors);
  errors.resize(errors.size() - std::min(telling, std::ssize(errors)) / 50);
  const double error = std::accumulate(errors.begin(), errors.end(), 0.0);
  // Even in a perfect order, neighbours are one rank apart.
  return error / static_cast<double>(errors.size()) <= 0.6 + 5e-4 * variance;
}

}  // namespace

ClassJudge::ClassJudge(std::vector<double> weights, Index columns)
    : weights_(std::move(weights)), least_nats_(8 + std::log(static_cast<double>(columns))) {}

std::optional<Agreement> ClassJudge::by_values(const std::vector<CellAndLabel>& examples) const {
  return judge(with_singles_pooled(labels_by_cell(examples)),
               std::log(static_cast<double>(weights_.size())));
}

std::optional<Agreement> ClassJudge::by_ranges(const std::vector<CellAndLabel>& examples) const {
  // Neighbouring values of one class are a run. One that is too short is taken for a slip.
  const auto joined = [&](const std::vector<Leaf>& parts, std::size_t shortest) {
    std::vector<Leaf> runs;
    Index current = -1;
    for (const Leaf& part : parts) {
      const Index likeliest = likeliest_in(part);
      if (runs.empty() || (likeliest != current && part.size() >= shortest)) {
        runs.emplace_back();
        current = likeliest;
      }
      runs.back().insert(runs.back().end(), part.begin(), part.end());
    }
    return runs;
  };
  const std::vector<Leaf> ranges = joined(joined(labels_by_cell(examples), 1), 3);
  if (ranges.size() > weights_.size() + 1) return std::nullopt;
  return judge(ranges, std::log(static_cast<double>(examples.size())));
}

std::optional<Index> ClassJudge::class_marked_by(const std::vector<CellAndLabel>& examples) const {
  Leaf marked;
  for (const auto& [cell, label] : examples) {
    if (cell == 1) marked.push_back(label);
  }
  if (marked.empty()) return std::nullopt;
  const Index found = likeliest_in(marked);
  double of_class = 0;
  double of_others = 0;
  double mistakes = 0;
  for (const auto& [cell, label] : examples) {
    const auto id = static_cast<Index>(label);
    (id == found ? of_class : of_others) += weights_[id];
    if ((id == found) != (cell == 1)) mistakes += weights_[id];
  }
  const double nats =
      nats_of_labels({std::ssize(marked), std::ssize(examples) - std::ssize(marked)});
  const bool fits = mistakes <= most_mistakes_share * std::min(of_class, of_others);
  return fits && nats >= least_nats_ + 2 ? std::optional(found) : std::nullopt;
}

Index ClassJudge::likeliest_in(const Leaf& leaf) const {
  std::map<Index, double> votes;
  for (const double label : leaf)
    votes[static_cast<Index>(label)] += weights_[static_cast<Index>(label)];
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

std::optional<Agreement> ClassJudge::judge(const std::vector<Leaf>& leaves,
                                           double nats_per_leaf) const {
  std::vector<Index> counts(weights_.size());
  std::vector<double> totals(weights_.size());
  Agreement agreement;
  double mistakes = 0;
  for (const Leaf& leaf : leaves) {
    const Index answer = likeliest_in(leaf);
    for (const double label : leaf) {
      const auto id = static_cast<Index>(label);
      ++counts[id];
      totals[id] += weights_[id];
      ++agreement.examples;
      agreement.right += id == answer ? 1 : 0;
      mistakes += id == answer ? 0 : weights_[id];
    }
  }
  const double of_guess =
      std::accumulate(totals.begin(), totals.end(), 0.0) - std::ranges::max(totals);
  if (leaves.size() < 2 || mistakes > most_mistakes_share * of_guess) return std::nullopt;
  // A rule holds for new examples if it and its exceptions are far shorter than the labels.
  const double described = nats_per_leaf * static_cast<double>(leaves.size()) +
                           nats_of_labels({agreement.right, agreement.examples - agreement.right});
  return nats_of_labels(counts) >= described + least_nats_ ? std::optional(agreement)
                                                           : std::nullopt;
}

bool is_settled_by_values(const std::vector<CellAndLabel>& examples) {
  return do_neighbours_agree(with_singles_pooled(labels_by_cell(examples)));
}

bool is_settled_by_order(const std::vector<CellAndLabel>& examples) {
  LabelsOfCell in_order;
  for (const LabelsOfCell& list : labels_by_cell(examples)) {
    in_order.insert(in_order.end(), list.begin(), list.end());
  }
  return do_neighbours_agree({in_order});
}

}  // namespace lamina::training
