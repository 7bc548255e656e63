#pragma once

// An ensemble is a plain network: its members side by side, and then the mean of their logits or
// numbers. Only the names of its layers show what it is. See docs/model-file.md.

#include <span>
#include <string>
#include <vector>

#include "nn/model/model_file.hpp"

namespace lamina {

/// Throws InputError if copies of the network cannot be joined.
void require_joinable(const NetworkConfig& member);

/// `members` are parameters for the network `like`, which also gives the rest of the model.
[[nodiscard]] Model ensemble_model(const MultiLayerNetwork& like,
                                   std::span<const NamedTensors> members);
/// Every rank of a team makes the same call, and gets the weights of rank 0.
[[nodiscard]] MultiLayerNetwork ensemble_network(const MultiLayerNetwork& like,
                                                 std::span<const NamedTensors> members);

/// That of a run which was stopped early has only one member.
[[nodiscard]] bool is_ensemble(const NetworkConfig& network);
/// It is 1 for any other network than an ensemble.
[[nodiscard]] Index members_of(const NetworkConfig& network);
/// Each as a network of its own. Every rank of a team makes the same call.
[[nodiscard]] std::vector<MultiLayerNetwork> split_into_members(const MultiLayerNetwork& ensemble);
/// Under the names that they had before they were joined. Members count from 0, and go round. There
/// are none unless the tensors are an ensemble's.
[[nodiscard]] NamedTensors tensors_of_member(const NamedTensors& ensemble, Index member);

struct NetworkOnData {
  const MultiLayerNetwork& network;
  DataSetIterator& data;
};

/// One evaluation of each network on its own data, in turn. They have one task.
[[nodiscard]] Evaluation evaluate_in_turn(std::span<const NetworkOnData> parts,
                                          const OutputCallback& see = {});

}  // namespace lamina
