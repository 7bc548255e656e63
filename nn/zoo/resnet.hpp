#pragma once

// The built-in networks, and how a file of bare tensors is recognised as one.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <lamina/data_config.hpp>
#include <lamina/network_config.hpp>

namespace lamina {

using NamedShapes = std::map<std::string, Shape, std::less<>>;

/// For a name such as "resnet18".
[[nodiscard]] std::optional<NetworkConfig> resnet_named(std::string_view name);

/// The ResNet that has just these tensors. Empty if they are nothing like one. If they are those of
/// a variant, whose maths may differ, it throws an InputError that gives a difference.
[[nodiscard]] std::optional<NetworkConfig> resnet_with(const NamedShapes& shapes);

/// What the published ResNets expect.
[[nodiscard]] ImagePreprocessing imagenet_preprocessing();

}  // namespace lamina
