#pragma once

// What the short runs share with which a proposal chooses between designs.

#include <cmath>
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

/// A running mean with its spread, by Welford's method.
class Mean {
 public:
  void add(double sample) {
    const double offset = sample - value_;
    value_ += offset / ++count_;
    squares_ += offset * (sample - value_);
  }

  [[nodiscard]] double count() const { return count_; }
  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] double deviation() const { return std::sqrt(squares_ / count_); }
  /// The standard error of the mean.
  [[nodiscard]] double error() const { return std::sqrt(squares_) / count_; }

 private:
  double count_ = 0;
  double value_ = 0;
  double squares_ = 0;
};

}  // namespace lamina::training
