#pragma once

// Copies of a network side by side in one plain network, which ends with the mean of their logits
// or numbers.

#include <string>
#include <vector>

#include "nn/model/model_file.hpp"

namespace lamina {

/// Whether its last layer is one that the mean can be put before.
[[nodiscard]] bool can_be_branch(const Graph& graph);

/// Appends the branch's layers without their loss, under names that start with `prefix`, to read
/// the layer `input`. Returns the name of the layer that gives its logits or numbers.
std::string add_branch(NetworkConfig& whole, const Graph& branch, const std::string& prefix,
                       const std::string& input = "input");

/// Appends `prefix` + "sum", "mean" and "loss": the mean of the `ends`, and the branch's loss.
void end_with_mean(Model& whole, const Graph& branch, const std::vector<std::string>& ends,
                   const std::string& prefix);

/// Whether it ends as `end_with_mean` ends a network of several branches.
[[nodiscard]] bool is_mean_of_branches(const NetworkConfig& network);

}  // namespace lamina
