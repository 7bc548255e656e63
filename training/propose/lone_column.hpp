#pragma once

// Tests of whether one column alone settles the label. Each asks for a near-perfect fit, and for
// too many rows for that to be chance.

#include <optional>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina::training {

/// One sampled example.
struct CellAndLabel {
  /// A number, or the id of a category.
  double cell = 0;
  /// A number, or the id of a class.
  double label = 0;
};

/// How many examples a rule gets right.
struct Agreement {
  Index right = 0;
  Index examples = 0;
};

/// Judges rules that give a class. Their mistakes are set against those of a constant guess, so a
/// rule for a rare class has to find that class and little else.
class ClassJudge {
 public:
  /// `weights` say how many examples a sampled one of each class stands for. The more `columns` are
  /// tried, the likelier it is that one fits by chance.
  ClassJudge(std::vector<double> weights, Index columns);

  /// Whether each value of the cell goes with one class. Values that occur once count as one value.
  [[nodiscard]] std::optional<Agreement> by_values(const std::vector<CellAndLabel>& examples) const;
  /// Whether thresholds part the classes.
  [[nodiscard]] std::optional<Agreement> by_ranges(const std::vector<CellAndLabel>& examples) const;
  /// The class that just the examples with the cell 1 have, of cells that are 0 or 1.
  [[nodiscard]] std::optional<Index> class_marked_by(
      const std::vector<CellAndLabel>& examples) const;

 private:
  /// The labels of examples to which a rule gives one answer.
  using Leaf = std::vector<double>;

  [[nodiscard]] Index likeliest_in(const Leaf& leaf) const;
  /// `nats_per_leaf` is what it takes to describe the rule.
  [[nodiscard]] std::optional<Agreement> judge(const std::vector<Leaf>& leaves,
                                               double nats_per_leaf) const;

  std::vector<double> weights_;
  /// How much more than a rule's own description it must explain.
  double least_nats_;
};

// For a label that is a number, in examples of a random order.

/// Whether the examples with one value of the cell have one label.
[[nodiscard]] bool is_settled_by_values(const std::vector<CellAndLabel>& examples);
/// Whether examples that are neighbours in the cell's order are neighbours in the label's.
[[nodiscard]] bool is_settled_by_order(const std::vector<CellAndLabel>& examples);

}  // namespace lamina::training
