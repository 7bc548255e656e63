#pragma once

// What the short runs share with which a proposal chooses between designs.

#include <vector>

#include <lamina/data_set.hpp>
#include "data/rows.hpp"

namespace lamina::training {

/// The examples whose index `is_taken`.
template <class Predicate>
[[nodiscard]] DataSet rows_where(const DataSet& data, const Predicate& is_taken) {
  std::vector<Index> rows;
  for (Index row = 0; row < data.size(); ++row) {
    if (is_taken(row)) rows.push_back(row);
  }
  DataSet some;
  gather_rows(data.features, rows, some.features);
  gather_rows(data.labels, rows, some.labels);
  return some;
}

}  // namespace lamina::training
