#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "training/figures.hpp"

namespace lamina::training {

/// What one line of metrics.jsonl says.
struct Measurement {
  std::string split;  ///< "train" for an iteration, else "validation" or "test"
  Index step = 0;     ///< how many updates came before it
  Figures figures{};
};

/// A series of any length in bounded memory: neighbours merge as it grows.
class Curve {
 public:
  /// The means and the extremes of `count` neighbouring values.
  struct Point {
    double x = 0;
    double y = 0;
    double low = 0;
    double high = 0;
    Index count = 0;
  };

  /// Passes over a value that is not finite.
  void add(double x, double y);
  [[nodiscard]] std::span<const Point> points() const { return points_; }
  [[nodiscard]] Index values_per_point() const { return values_per_point_; }

 private:
  std::vector<Point> points_;
  Index values_per_point_ = 1;
};

/// All that a run has measured so far.
class History {
 public:
  void add(const Measurement& measurement);

  /// Empty if it was never measured.
  [[nodiscard]] Curve curve(const std::string& split, const std::string& figure) const;
  [[nodiscard]] Figures latest(const std::string& split) const;

 private:
  std::map<std::pair<std::string, std::string>, Curve> curves_;
  std::map<std::string, Figures> latest_;
};

}  // namespace lamina::training
