#pragma once

#include <string>
#include <vector>

#include <lamina/evaluation.hpp>
#include "commands/frontend.hpp"

namespace lamina::commands {

struct EvaluationRequest {
  /// A config, a folder of images or a table.
  std::string data{};
  Overrides overrides{};
  // For data that is no config.
  std::string masks{};
  std::string targets{};
  std::string images{};
  std::vector<std::string> unlabelled{};
};

/// The config that the data is, or one whose only data it is.
[[nodiscard]] Config config_to_evaluate(Frontend& frontend, const EvaluationRequest& request);

/// Throws DivergenceError unless it is.
void require_finite_score(const Evaluation& evaluation, const MultiLayerNetwork& network);

}  // namespace lamina::commands
