#pragma once

// What a model keeps in order to turn a raw photo or row into its input.

#include <optional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

/// The least and the greatest value that reached the network: for each channel or flat feature, or
/// one pair for all of them.
struct FeatureRange {
  std::vector<double> low{};
  std::vector<double> high{};

  friend bool operator==(const FeatureRange&, const FeatureRange&) = default;
};

struct Preprocessing {
  std::optional<ImagePreprocessing> images{};
  std::optional<TablePreprocessing> table{};
  /// Of the images or the array that the model was trained on.
  std::optional<FeatureRange> input_range{};
  ByteTargets byte_targets = ByteTargets::numbers;
  std::optional<TextPreprocessing> text{};
  std::optional<MaskEncoding> masks{};
  std::optional<ImageTableEncoding> image_table{};
  /// As in DataConfig. With any, a prediction of several labels lists all that pass theirs.
  std::vector<double> thresholds{};

  /// From a network's outputs, and the labels of its batches, to the label's own units. If a
  /// table has a `label_scale`, that remains to be undone.
  [[nodiscard]] Scaling label_scaling() const { return output_scaling(0); }
  /// The same for one of several outputs, which may each have a unit of their own.
  [[nodiscard]] Scaling output_scaling(Index output) const {
    if (image_table && output < std::ssize(image_table->labels)) {
      return image_table->labels[output].scaling.value_or(Scaling{});
    }
    if (table && output > 0 && output <= std::ssize(table->more_labels)) {
      return table->more_labels[output - 1].scaling.value_or(Scaling{});
    }
    return table ? table->label_scaling.value_or(Scaling{}) : Scaling{};
  }
  /// The probability that one of several labels must pass.
  [[nodiscard]] double threshold(Index label) const {
    return thresholds.empty() ? 0.5 : thresholds[label % std::ssize(thresholds)];
  }

  friend bool operator==(const Preprocessing&, const Preprocessing&) = default;
};

}  // namespace lamina
