#pragma once

#include <lamina/config.hpp>
#include <lamina/network.hpp>

namespace lamina {

/// An exponential moving average of a network's parameters, running statistics included. It often
/// predicts better than the last weights do. Link lamina::training.
class WeightAverage {
 public:
  /// Starts as a copy of `network`. To go on with a saved average, give it and its `updates()`.
  explicit WeightAverage(const MultiLayerNetwork& network, const WeightAveraging& settings = {},
                         Index updates = 0);

  /// Call it after each step. Update t, counted from 0, keeps the share
  /// min(decay, (1 + t) / (10 + t)) of the average, so that the first weights are soon forgotten.
  void update(const MultiLayerNetwork& network);
  [[nodiscard]] Index updates() const { return updates_; }

  /// The averaged network, to evaluate, predict with or save.
  [[nodiscard]] const MultiLayerNetwork& network() const { return average_; }
  [[nodiscard]] MultiLayerNetwork& network() { return average_; }

 private:
  double decay_;
  Index updates_;
  MultiLayerNetwork average_;
};

}  // namespace lamina
