#pragma once

// Holds out whole groups of rows, with about the same share of each stratum.

#include <utility>
#include <vector>

#include <lamina/shape.hpp>
#include "core/random.hpp"

namespace lamina {

/// Its results are rows in no order. None of them takes the last rows of a stratum, so they are
/// empty if every group has those.
class GroupSplitter {
 public:
  /// `strata` and `groups` have a number for every row, of which `rows` may be held out.
  GroupSplitter(const std::vector<Index>& strata, const std::vector<Index>& groups,
                const std::vector<Index>& rows, Random random);

  /// About that share of `rows`. The choice begins at the share `start` of the shuffled groups.
  [[nodiscard]] std::vector<Index> window(double share, double start) const;
  /// Each group is in one part, unless there are too few to go round.
  [[nodiscard]] std::vector<std::vector<Index>> partition(Index parts) const;

 private:
  struct Group {
    std::vector<Index> rows{};
    /// Each stratum that it has, and how many of its rows.
    std::vector<std::pair<Index, Index>> counts{};
  };
  class Part;

  /// In the shuffled order.
  std::vector<Group> groups_;
  /// How many of the rows each stratum has.
  std::vector<Index> totals_;
};

}  // namespace lamina
