#pragma once

// `training.members`: a run trains several networks in turn, and keeps each at its best epoch.

#include <lamina/training.hpp>

namespace lamina::training {

/// Throws InputError if the config asks for members that it cannot have.
void check_members(const Config& config);

/// `load_start`, which also takes one member's tensors from the file of an ensemble.
WeightReport load_start_of_member(MultiLayerNetwork& network, const TrainingConfig& training,
                                  Index member);

/// Gives the network that member's first weights, and a fresh updater. Its count of steps goes on.
/// Every rank of a team makes the same call.
void start_member(MultiLayerNetwork& network, const Config& config, Index member);

[[nodiscard]] NamedTensors parameters_of(const MultiLayerNetwork& network);

}  // namespace lamina::training
