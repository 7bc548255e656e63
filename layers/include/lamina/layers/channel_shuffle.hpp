#pragma once

#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// Deals the channels of equal groups out in turn: output channel k is channel k / groups of group
/// k % groups.
struct ChannelShuffle {
  static constexpr std::string_view type = "channel_shuffle";

  Index groups = 0;
};

}  // namespace lamina
