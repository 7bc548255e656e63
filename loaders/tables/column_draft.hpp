#pragma once

#include <vector>

#include "loaders/tables/column_codes.hpp"

namespace lamina {

/// One column while its code is learnt: first from its own cells, and then from what the trees say.
class ColumnDraft {
 public:
  /// `sample` has places among the training rows. It writes to `encoding`, and both outlive it.
  ColumnDraft(const Sheet& sheet, const TrainingRows& training, const std::vector<Index>& sample,
              ColumnEncoding& encoding);

  /// Of the sample. The column's own value comes first, and then its dates' parts or its effects.
  [[nodiscard]] const std::vector<TreeInput>& quantities() const { return quantities_; }
  /// Of all training rows, as `Effects::of_rows`, or none.
  [[nodiscard]] const std::vector<float>& effects() const { return effects_; }
  /// Whether it has so many values that pieces would blur a threshold.
  [[nodiscard]] bool takes_steps() const { return different_ > 8; }

  /// Cuts a number's range at its quantiles, and steeply at each threshold. Returns the number of
  /// pieces.
  Index cut(Index pieces, const std::vector<double>& thresholds);
  /// Completes the code, with a weight for each quantity and a further factor for the pieces.
  void weigh(const std::vector<double>& weights, double piece_weight);

 private:
  /// It widens a number's scaling, and its weight makes up for that, so that it is clipped later.
  [[nodiscard]] double stretch() const;
  void take_numbers(std::vector<double> values);
  void take_dates(const Sheet& sheet, Index column, const std::vector<Index>& rows);
  void take_categories(const Sheet& sheet, Index column, const TrainingRows& training);
  void add_effects(const std::vector<Index>& categories, const TrainingRows& training);
  [[nodiscard]] std::vector<double> weights_of_inputs(const std::vector<double>& weights,
                                                      double piece_weight) const;

  const std::vector<Index>* sample_;
  ColumnEncoding* encoding_;
  ColumnCode* code_;
  bool is_smooth_;
  std::vector<TreeInput> quantities_;
  /// The sample's numbers, in rising order.
  std::vector<double> sorted_;
  Index different_ = 0;
  std::vector<float> effects_;
};

}  // namespace lamina
