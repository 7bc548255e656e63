#include "training/history.hpp"

#include <algorithm>
#include <cmath>

namespace lamina::training {
namespace {

constexpr std::size_t most_points = 512;  // about one for each pixel of a chart's width

Curve::Point merged(const Curve::Point& first, const Curve::Point& second) {
  const Index count = first.count + second.count;
  const double share = static_cast<double>(second.count) / static_cast<double>(count);
  return {std::lerp(first.x, second.x, share), std::lerp(first.y, second.y, share),
          std::min(first.low, second.low), std::max(first.high, second.high), count};
}

}  // namespace

void Curve::add(double x, double y) {
  if (!std::isfinite(y)) return;
  const Point point{x, y, y, y, 1};
  if (!points_.empty() && points_.back().count < values_per_point_) {
    points_.back() = merged(points_.back(), point);
    return;
  }
  if (points_.size() == most_points) {
    for (std::size_t i = 0; i < most_points / 2; ++i) {
      points_[i] = merged(points_[2 * i], points_[2 * i + 1]);
    }
    points_.resize(most_points / 2);
    values_per_point_ *= 2;
  }
  points_.push_back(point);
}

void History::add(const Measurement& measurement) {
  for (const auto& [name, value] : measurement.figures) {
    curves_[{measurement.split, name}].add(static_cast<double>(measurement.step), value);
  }
  latest_[measurement.split] = measurement.figures;
}

Curve History::curve(const std::string& split, const std::string& figure) const {
  const auto found = curves_.find({split, figure});
  return found == curves_.end() ? Curve() : found->second;
}

Figures History::latest(const std::string& split) const {
  const auto found = latest_.find(split);
  return found == latest_.end() ? Figures() : found->second;
}

}  // namespace lamina::training
