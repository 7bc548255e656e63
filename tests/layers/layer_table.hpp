#pragma once

#include <optional>
#include <string>
#include <vector>

#include <lamina/network_config.hpp>

namespace lamina::test {

struct Row {
  std::string name;
  Shape input;
  /// The layer under test, and any that follow it.
  std::vector<LayerConfig> layers;
  Index batch = 3;
  /// Each makes a further input of that layer from its first.
  std::vector<LayerConfig> branches{};
  /// An `add` among the followers adds the features, or what this makes of them.
  std::optional<LayerConfig> shortcut{};

  [[nodiscard]] Index index_under_test() const { return std::ssize(branches) + (shortcut ? 1 : 0); }
};

/// One row for each case of each layer.
[[nodiscard]] const std::vector<Row>& layer_table();

}  // namespace lamina::test
