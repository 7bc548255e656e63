#pragma once

#include <string>
#include <vector>

#include <lamina/prediction.hpp>
#include <lamina/task.hpp>

namespace lamina {

/// The examples of one table or array, or of images that followed each other.
struct PredictedInput {
  Index examples = 0;
  /// One for each example, or else none, and all are rows of `file`.
  std::vector<std::string> images{};
  std::string file{};
  /// Of a table: where each row starts.
  std::vector<Index> lines{};

  [[nodiscard]] ExampleOrigin origin(Index example) const;
};

struct Predictions::Content {
  Tensor outputs{};
  std::vector<PredictedInput> inputs{};
  /// Unset if an example has no one class to name: for an inner layer, or outputs with positions.
  std::optional<Task> task{};
  std::vector<std::string> class_names{};
};

}  // namespace lamina
