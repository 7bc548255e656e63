#pragma once

#include <optional>
#include <vector>

#include <lamina/preprocessing.hpp>

namespace lamina {

/// Between a numeric label's own units and those of the network.
class LabelCoding {
 public:
  /// `range` is that of the training rows.
  LabelCoding(LabelScale scale, const Scaling& scaling, const std::optional<ColumnRange>& range);
  LabelCoding(const Preprocessing& preprocessing, Index output);
  LabelCoding(const TablePreprocessing& table, Index output);

  /// Whether `prediction` is no more than the scaling undone.
  [[nodiscard]] bool is_linear() const { return scale_ == LabelScale::linear && !limits_; }
  [[nodiscard]] bool changes_outputs() const { return !is_linear() || scaling_ != Scaling{}; }
  /// Whether float32 would round the label, as it does a timestamp, to a visible share of its
  /// spread.
  [[nodiscard]] bool needs_float64() const;
  [[nodiscard]] const Scaling& scaling() const { return scaling_; }
  [[nodiscard]] LabelScale scale() const { return scale_; }
  [[nodiscard]] double log_unit() const { return log_unit_; }
  [[nodiscard]] const std::optional<ColumnRange>& limits() const { return limits_; }

  [[nodiscard]] double apply(double label) const;
  [[nodiscard]] double undo(double target) const;
  /// The same for an output, which stays within a quarter of the range's width of that range, and
  /// does not cross 0 unless the labels did.
  [[nodiscard]] double prediction(double output) const;

 private:
  LabelScale scale_ = LabelScale::linear;
  Scaling scaling_;
  std::optional<ColumnRange> limits_;
  /// Below this size, the `log` scale becomes linear, so that it takes 0 and negative numbers too.
  double log_unit_ = 1;
};

/// Whether each output predicts a column of its own, whose name the class names give.
[[nodiscard]] bool has_label_columns(const Preprocessing& preprocessing);
/// One for each of a network's `outputs` if it does, and otherwise one for all.
[[nodiscard]] std::vector<LabelCoding> label_codings(const Preprocessing& preprocessing,
                                                     Index outputs);

}  // namespace lamina
