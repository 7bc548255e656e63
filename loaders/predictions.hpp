#pragma once

#include <string>
#include <vector>

#include <lamina/layers/output.hpp>
#include <lamina/prediction.hpp>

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
  /// Unset if the outputs are values with no classes, as those of an inner layer are.
  std::optional<Output> task{};
  std::vector<std::string> class_names{};
};

}  // namespace lamina
