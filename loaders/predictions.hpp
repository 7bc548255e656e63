#pragma once

#include <optional>
#include <string>
#include <vector>

#include <lamina/prediction.hpp>
#include <lamina/task.hpp>

namespace lamina {

/// Where some consecutive examples came from: rows of one table or array, or images.
struct PredictedPart {
  Index examples = 0;
  /// One for each example, or else none, and all are rows of `file`.
  std::vector<std::string> images{};
  std::string file{};
  Index first_row = 0;
  /// Of a table: where each row starts.
  std::vector<Index> lines{};
  /// Of a table's series.
  std::vector<std::string> ids{};
  /// For each example, those of the kind's `kept_names`.
  std::vector<std::vector<std::string>> kept_cells{};
  /// Whether the rows came from a stream, whose writer may be waiting for their answers.
  bool is_streamed = false;

  [[nodiscard]] ExampleOrigin origin(Index example) const;
};

/// What all the predictions of one call have in common.
struct PredictionKind {
  /// Unset if an example has no one class to name: for a number, an inner layer, or outputs with
  /// positions.
  std::optional<Task> task{};
  std::vector<std::string> class_names{};
  /// Whether any input is a table or an array.
  bool has_rows = false;
  bool has_series = false;
  /// Unless it is empty, for each of several labels.
  std::vector<double> thresholds{};
  /// Set if the model is trained on mask files.
  std::optional<Task> mask_task{};
  /// Whether each output is a number that `class_names` names.
  bool names_values = false;
  /// Whether there is a `task`, and every class gets its figure.
  bool lists_classes = false;
  /// Of the input's columns that are carried. They are known before the first part.
  std::vector<std::string> kept_names{};
  /// If set, class 1 of two is chosen where its probability is above it.
  std::optional<double> threshold{};

  /// Up to `count` classes of one example, and none if its outputs are NaN. There is a `task`.
  [[nodiscard]] std::vector<PredictedClass> best_classes(TensorView outputs, Index count) const;
  /// Those of one example that pass the `thresholds`, best first.
  [[nodiscard]] std::vector<PredictedClass> passing(TensorView outputs) const;
};

/// One for each label.
[[nodiscard]] std::vector<double> thresholds_of(const MultiLayerNetwork& model);

struct Predictions::Content {
  PredictionKind kind{};
  std::vector<PredictedPart> parts{};
  Tensor outputs{};
};

/// As in "photo.jpg", "table.csv:12", "table.csv:12 (id)" or "array.npy[3]".
[[nodiscard]] std::string to_string(const ExampleOrigin& origin);

/// Throws InputError if it is below 1.
void check_class_count(Index count);

}  // namespace lamina
