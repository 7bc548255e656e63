#pragma once

#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

/// The rows of `data.train` that go to each set, in rising order.
struct Split {
  std::vector<Index> train{};
  std::vector<Index> validation{};
  std::vector<Index> test{};
};

/// Gives each set of the type `split` its share of each stratum, and leaves the rest, at least one
/// of each stratum, to training. It depends on the order of the rows and the splits' seeds alone.
[[nodiscard]] Split split_rows(const std::vector<Index>& strata, const DataConfig& data);

/// For examples that follow each other in time: training comes first, then validation and test.
/// `gap` examples between two sets are in neither.
[[nodiscard]] Split split_in_order(Index count, const DataConfig& data, Index gap);

[[nodiscard]] std::vector<Index> all_rows(Index count);

}  // namespace lamina
