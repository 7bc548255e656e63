#pragma once

// For code that builds one network from the parts of another.

#include <lamina/network.hpp>

namespace lamina {

/// Fresh weights, with the other's runtime, task, names, preprocessing and team. All of the team's
/// ranks call it together.
[[nodiscard]] MultiLayerNetwork network_like(const MultiLayerNetwork& other,
                                             const NetworkConfig& config);

/// `from` has all of the parameters of `to`.
void copy_values(const MultiLayerNetwork& from, MultiLayerNetwork& to);

/// Puts `next` in the network's place, to go on from its count of steps with a fresh updater.
void hand_over(MultiLayerNetwork& network, MultiLayerNetwork next);

}  // namespace lamina
