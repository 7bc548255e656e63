#pragma once

#include <optional>
#include <string_view>

#include <lamina/layer_config.hpp>

namespace lamina {

/// An activation as a layer of its own. If unset, it comes from the network's defaults.
struct ActivationLayer {
  static constexpr std::string_view type = "activation";

  std::optional<Activation> activation{};
};

}  // namespace lamina
