#pragma once

// What a model keeps in order to turn a raw photo or row into its input.

#include <optional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

struct Preprocessing {
  std::optional<ImagePreprocessing> images{};
  std::optional<TablePreprocessing> table{};

  /// From a network's outputs, and the labels of its batches, to the label's own units.
  [[nodiscard]] Scaling label_scaling() const {
    return table ? table->label_scaling.value_or(Scaling{}) : Scaling{};
  }

  friend bool operator==(const Preprocessing&, const Preprocessing&) = default;
};

}  // namespace lamina
