#pragma once

#include <optional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

/// The rows of `data.train` that go to each set, in rising order.
struct Split {
  std::vector<Index> train{};
  std::vector<Index> validation{};
  std::vector<Index> test{};
  /// What the user should be told of a split by group or time.
  std::vector<std::string> notes{};
};

/// For each split that names a column, a number from 0 for each row: that of its group, or the
/// place of its time among the different times.
struct SplitKeys {
  /// A row with this key stays in training.
  static constexpr Index no_time = -1;

  std::vector<Index> validation{};
  std::vector<Index> test{};
  /// On the empty cells of those columns.
  std::vector<std::string> notes{};
};

/// The column that a split goes by. It is empty for any other source.
[[nodiscard]] std::string split_column(const std::optional<DataSource>& source);

/// Gives each set of the type `split` its share of each stratum, and leaves the rest, at least one
/// of each stratum, to training. It depends on the order of the rows and the splits' seeds alone.
/// Whole groups come as near to that as they can, and a split by time pays no heed to strata.
[[nodiscard]] Split split_rows(const std::vector<Index>& strata, const DataConfig& data,
                               const SplitKeys& keys = {});

/// A split for each member of an ensemble, all with the test set of `split_rows`. Each member
/// validates on the next `fraction` of the other rows, or groups, in one shuffled order that wraps
/// round. So if the fractions add up to 1, each row is held out once. The only row or group of a
/// stratum stays in training. Members share a split by time, and one member gets `split_rows`.
[[nodiscard]] std::vector<Split> split_for_members(const std::vector<Index>& strata,
                                                   const DataConfig& data, Index members,
                                                   const SplitKeys& keys = {});

/// The training rows of a single split. For several, those that any trains or validates on.
[[nodiscard]] std::vector<Index> rows_of_members(const std::vector<Split>& members);

/// For examples that follow each other in time: training comes first, then validation and test.
/// `gap` examples between two sets are in neither.
[[nodiscard]] Split split_in_order(Index count, const DataConfig& data, Index gap);

[[nodiscard]] std::vector<Index> all_rows(Index count);

}  // namespace lamina
