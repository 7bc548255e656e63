#pragma once

// A small run of gradient boosting. A network finds sharp thresholds slowly, and is misled by
// columns that tell nothing, while trees are good at both. So they look at a table first.

#include <map>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// What is to be predicted: a row of numbers for each example. A class is one-hot.
struct Targets {
  Index width = 0;
  std::vector<double> values{};

  [[nodiscard]] Index rows() const { return width == 0 ? 0 : std::ssize(values) / width; }
  [[nodiscard]] const double* row(Index index) const { return values.data() + index * width; }
};

/// Something that a tree may ask of a row.
struct TreeInput {
  /// For each row. NaN counts as less than any number.
  std::vector<double> values{};
  /// If not, they are ids below 256, and a tree asks whether the row has one of them.
  bool is_ordered = true;
};

struct TreeFindings {
  explicit TreeFindings(std::size_t quantities) : gains(quantities), thresholds(quantities) {}

  /// For each quantity, how much of the targets' squared error its splits have removed.
  std::vector<double> gains;
  /// The same for each of its thresholds, which lie between the values that they part.
  std::vector<std::map<double, double>> thresholds;
  /// The mean squared error on rows that were held out.
  double error = 0;
  /// That, as a share of a constant guess's.
  double unexplained = 1;
};

/// Looks at a sample of the rows, so its time is bounded. The same input gives the same bits.
[[nodiscard]] TreeFindings consult_trees(const std::vector<TreeInput>& quantities,
                                         const Targets& targets);

}  // namespace lamina
