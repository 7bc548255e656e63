#pragma once

#include <cmath>

namespace lamina {

/// A running mean with its spread, by Welford's method. It keeps its precision far from 0, and a
/// constant's deviation is exactly 0.
class Mean {
 public:
  void add(double sample) {
    const double offset = sample - value_;
    value_ += offset / ++count_;
    squares_ += offset * (sample - value_);
  }

  [[nodiscard]] double count() const { return count_; }
  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] double deviation() const { return count_ > 0 ? std::sqrt(squares_ / count_) : 0; }
  /// The standard error of the mean.
  [[nodiscard]] double error() const { return std::sqrt(squares_) / count_; }
  [[nodiscard]] bool has_overflowed() const { return !std::isfinite(squares_); }

 private:
  double count_ = 0;
  double value_ = 0;
  double squares_ = 0;
};

}  // namespace lamina
