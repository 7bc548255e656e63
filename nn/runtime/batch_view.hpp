#pragma once

#include <optional>

#include <lamina/data_set.hpp>
#include <lamina/sequences.hpp>
#include "core/arithmetic.hpp"

namespace lamina {

/// Examples that something else owns.
struct BatchView {
  BatchView(TensorView own_features, const std::optional<TensorView>& own_labels = {},
            const std::optional<TensorView>& own_weights = {},
            const std::optional<TensorView>& own_lengths = {})
      : features(own_features), labels(own_labels), weights(own_weights), lengths(own_lengths) {}
  BatchView(const DataSet& data);
  BatchView(const PaddedSequences& sequences)
      : features(sequences.features), lengths(sequences.lengths) {}

  /// Only a rank's share of a batch may be.
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] BatchView rows(Range range) const;

  TensorView features;
  std::optional<TensorView> labels;
  std::optional<TensorView> weights;
  std::optional<TensorView> lengths;
};

}  // namespace lamina
