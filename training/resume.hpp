#pragma once

#include <filesystem>

#include "nn/model/model_file.hpp"
#include "training/run_data.hpp"
#include "training/state.hpp"

namespace lamina::training {

/// All that decides a run's bits, but the network, which a checkpoint holds as any model does.
[[nodiscard]] Json setup_of(const TrainingConfig& training, const RunData& data);

/// A checkpoint without its tensors.
struct Checkpoint {
  Model model;
  RunState state;
};

/// Throws an InputError that says what differs, if the checkpoint is of another network or setup.
[[nodiscard]] Checkpoint read_checkpoint(const std::filesystem::path& path,
                                         const NetworkConfig& network,
                                         const TrainingConfig& training, const RunData& data,
                                         RunObserver& observer);

}  // namespace lamina::training
