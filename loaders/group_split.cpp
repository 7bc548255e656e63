#include "loaders/group_split.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "loaders/split.hpp"

namespace lamina {

/// Counts what is held out. Its cost is the squared error of its share of all rows, plus the mean
/// of that of each stratum, so a rare class counts as much as a common one.
class GroupSplitter::Part {
 public:
  static constexpr double forbidden = std::numeric_limits<double>::infinity();

  Part(const std::vector<Index>& totals, double share)
      : totals_(&totals),
        total_(std::reduce(totals.begin(), totals.end())),
        share_(share),
        counts_(totals.size()) {}

  /// How the cost changes if the group comes, with a `sign` of 1, or goes, with -1.
  [[nodiscard]] double change(const Group& group, Index sign) const {
    double of_strata = 0;
    for (const auto& [stratum, count] : group.counts) {
      const Index total = (*totals_)[stratum];
      if (counts_[stratum] + sign * count == total) return forbidden;
      of_strata += change(counts_[stratum], sign * count, total);
    }
    return change(count_, sign * std::ssize(group.rows), total_) +
           of_strata / static_cast<double>(counts_.size());
  }

  void move(const Group& group, Index sign) {
    for (const auto& [stratum, count] : group.counts) counts_[stratum] += sign * count;
    count_ += sign * std::ssize(group.rows);
  }

 private:
  [[nodiscard]] double change(Index held, Index more, Index total) const {
    const double error = static_cast<double>(held) / static_cast<double>(total) - share_;
    const double step = static_cast<double>(more) / static_cast<double>(total);
    return step * (2 * error + step);
  }

  const std::vector<Index>* totals_;
  Index total_;
  double share_;
  std::vector<Index> counts_;
  Index count_ = 0;
};

GroupSplitter::GroupSplitter(const std::vector<Index>& strata, const std::vector<Index>& groups,
                             const std::vector<Index>& rows, Random random)
    : groups_(std::ranges::max(groups) + 1), totals_(std::ranges::max(strata) + 1) {
  std::vector<Index> places = all_rows(std::ssize(groups_));
  random.shuffle(places);
  for (const Index row : rows) {
    groups_[places[groups[row]]].rows.push_back(row);
    ++totals_[strata[row]];
  }
  std::erase_if(groups_, [](const Group& group) { return group.rows.empty(); });
  for (Group& group : groups_) {
    std::map<Index, Index> counts;
    for (const Index row : group.rows) ++counts[strata[row]];
    group.counts.assign(counts.begin(), counts.end());
  }
}

std::vector<Index> GroupSplitter::window(double share, double start) const {
  // The first pass takes groups while they help. Later ones mend the balance of the strata.
  constexpr int passes = 8;
  const Index count = std::ssize(groups_);
  const Index first = std::llround(start * static_cast<double>(count));
  Part part(totals_, share);
  std::vector<bool> is_held(count);
  for (Index step = 0; step < passes * count; ++step) {
    const Index place = (first + step) % count;
    const Index sign = is_held[place] ? -1 : 1;
    if (part.change(groups_[place], sign) >= 0) continue;
    part.move(groups_[place], sign);
    is_held[place] = sign > 0;
  }
  std::vector<Index> rows;
  for (Index place = 0; place < count; ++place) {
    if (is_held[place]) std::ranges::copy(groups_[place].rows, std::back_inserter(rows));
  }
  if (!rows.empty()) return rows;
  // Every group is far too large, so the one that fits best has to do.
  double least = Part::forbidden;
  for (Index step = 0; step < count; ++step) {
    const Group& group = groups_[(first + step) % count];
    if (const double change = part.change(group, 1); change < least) {
      least = change;
      rows = group.rows;
    }
  }
  return rows;
}

std::vector<std::vector<Index>> GroupSplitter::partition(Index parts) const {
  // Large groups come first, so that small ones can even the parts out. Like sizes stay shuffled.
  std::vector<Index> order = all_rows(std::ssize(groups_));
  std::ranges::sort(order, {}, [&](Index place) {
    return std::pair(std::countl_zero(groups_[place].rows.size()), place);
  });
  std::vector tallies(parts, Part(totals_, 1 / static_cast<double>(parts)));
  std::vector<std::vector<Index>> rows(parts);
  for (const Index place : order) {
    const Group& group = groups_[place];
    const auto best = std::ranges::min_element(
        tallies, {}, [&](const Part& one) { return one.change(group, 1); });
    if (best->change(group, 1) == Part::forbidden) continue;
    best->move(group, 1);
    std::ranges::copy(group.rows, std::back_inserter(rows[best - tallies.begin()]));
  }
  // An empty part is the first choice of any group, so those that stay empty are the last.
  const auto filled = std::ranges::count_if(rows, [](const auto& part) { return !part.empty(); });
  for (Index part = filled; filled > 0 && part < parts; ++part) rows[part] = rows[part % filled];
  return rows;
}

}  // namespace lamina
