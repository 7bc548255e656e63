#pragma once

// The built-in ResNets.

#include <optional>
#include <string_view>

#include <lamina/data_config.hpp>
#include <lamina/network_config.hpp>

namespace lamina {

/// For a name such as "resnet18".
[[nodiscard]] std::optional<NetworkConfig> resnet_named(std::string_view name);

/// What most networks that were trained on ImageNet expect.
[[nodiscard]] ImagePreprocessing imagenet_preprocessing();

}  // namespace lamina
