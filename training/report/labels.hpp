#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include <lamina/network.hpp>

namespace lamina::training {

/// What the report shows of several labels: how each does at its threshold, and at others.
class LabelRecord {
 public:
  void add(std::span<const double> probabilities, std::span<const double> targets);

  [[nodiscard]] std::string html(const Evaluation& evaluation,
                                 const MultiLayerNetwork& model) const;

 private:
  static constexpr Index steps = 20;
  /// For each step of the probability, the examples that lack a label and those that have it.
  using Histogram = std::array<std::array<Index, 2>, steps>;

  /// The threshold with the highest F1, and that F1. Ties go to the one nearest to 0.5.
  [[nodiscard]] static std::pair<double, double> best_threshold(const Histogram& histogram);

  std::vector<Histogram> histograms_;
};

}  // namespace lamina::training
