#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Keeps a run of positions along one axis of each example.
struct Slice {
  static constexpr std::string_view type = "slice";

  /// 0 for the channels, 1 for the steps or the rows, and 2 for the columns.
  Index axis = 0;
  Index start = 0;
  /// To the end, if unset.
  std::optional<Index> size{};
};

}  // namespace lamina
