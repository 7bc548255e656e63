#pragma once

// Predictions that are written as they are made, for more outputs than memory should hold. Link
// lamina::loaders.

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include <lamina/prediction.hpp>

namespace lamina {

/// Either or both of a file and `print`.
struct PredictionDestination {
  /// As for `Predictions::save`.
  std::filesystem::path file{};
  /// Gets what `Predictions::to_text` gives, or `to_csv` if the options ask for further columns. It
  /// comes in pieces of some megabytes, or for a stream before each wait for more rows.
  std::function<void(std::string_view text)> print{};
  /// Prints `Predictions::to_json` instead, and a line break.
  bool prints_json = false;
  /// How many classes to give for each example.
  Index top = 1;
};

/// `predict_files`, with only a part of the outputs held at a time.
/// Returns the shape of them all.
Shape write_predictions(const MultiLayerNetwork& model,
                        const std::vector<std::filesystem::path>& inputs,
                        const PredictionOptions& options, const PredictionDestination& destination);

}  // namespace lamina
