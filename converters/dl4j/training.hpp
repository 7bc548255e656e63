#pragma once

#include <span>
#include <vector>

#include <lamina/updater.hpp>
#include "converters/dl4j/layers.hpp"
#include "converters/draft.hpp"

namespace lamina::converters {

/// How a saved network trains, beside what its layers' configs hold.
struct SavedTraining {
  Updater updater{};
  /// One for each saved layer.
  std::vector<double> learning_rate_factors{};
  Index truncated_backprop = 0;
};

/// Sets each layer's dropout. It is a part of the network even where the rest is left out.
void read_dropout(std::span<SavedLayer> layers, Findings& findings, bool weights_only);

/// Sets the layers' penalties and the loss. Settings that have no match are refused.
[[nodiscard]] SavedTraining read_training(const Settings& network, std::span<SavedLayer> layers,
                                          Findings& findings);

/// Gives the draft's last layer, a loss at each step, the scale of an RnnOutputLayer's.
void sum_loss_over_steps(Draft& draft, Findings& findings);

/// The same for a CnnLossLayer, which is the draft's last.
void sum_loss_over_pixels(const SavedLayer& layer, Draft& draft, Findings& findings);

/// Whether it trains by truncated backpropagation.
[[nodiscard]] bool truncates(const Settings& network);

/// Whether the updater has anything of this layer to change.
[[nodiscard]] bool is_trained(const SavedLayer& layer);

}  // namespace lamina::converters
