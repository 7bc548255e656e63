#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <lamina/validation.hpp>
#include "commands/frontend.hpp"
#include "commands/progress.hpp"

namespace lamina::commands {

struct ValidationRequest {
  /// The config's or the model's file, for messages.
  std::string name{};
  /// A file, or else a network whose weights are used. With neither, they are those that the config
  /// starts from, or drawn at random.
  std::string weights{};
  const MultiLayerNetwork* network = nullptr;
  /// Layer types. Empty means all.
  std::vector<std::string> layers{};
  /// Whether to use the config's training data.
  bool data = false;
  /// Unset means both modes.
  std::optional<WorkspaceMode> workspace{};
  std::function<void(const Status& status)> on_progress{};
};

/// Runs the standard cases for a config whose `network.input` is filled in.
[[nodiscard]] ValidationReport validate(Frontend& frontend, const Config& config,
                                        const ValidationRequest& request);

}  // namespace lamina::commands
