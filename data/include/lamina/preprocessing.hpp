#pragma once

// What a model keeps in order to turn a raw photo or row into its input.

#include <optional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

/// A number x stands as (x - mean) / std. A constant has the std 0, and stands as 0.
struct Scaling {
  double mean = 0;
  double std = 1;

  [[nodiscard]] double apply(double value) const { return std == 0 ? 0 : (value - mean) / std; }
  [[nodiscard]] double undo(double value) const { return value * std + mean; }

  friend bool operator==(const Scaling&, const Scaling&) = default;
};

/// A numeric column gives one input, and any other gives one for each category.
struct ColumnEncoding {
  std::string name{};
  std::optional<Scaling> scaling{};
  std::vector<std::string> categories{};

  [[nodiscard]] Index width() const { return scaling ? 1 : std::ssize(categories); }

  friend bool operator==(const ColumnEncoding&, const ColumnEncoding&) = default;
};

struct TablePreprocessing {
  std::vector<ColumnEncoding> columns{};
  std::string label{};
  /// For regression: the network learns the scaled label.
  std::optional<Scaling> label_scaling{};
  EmptyCells empty_cells = EmptyCells::error;
  UnseenCategories unseen_categories = UnseenCategories::error;

  [[nodiscard]] Index width() const;

  friend bool operator==(const TablePreprocessing&, const TablePreprocessing&) = default;
};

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
