#pragma once

// Tiny networks, each of which rests on something that cuDNN's documents leave open. On a GPU they
// settle it, and what the GPU computed is kept so that machines without one can replay it.

#include <string>
#include <vector>

#include "core/safetensors.hpp"
#include "layers/contract/backend.hpp"

namespace lamina::test {

struct Finding {
  std::string probe;
  std::string claim;
  /// Empty if the claim holds.
  std::string problem;
};

struct Recording {
  std::vector<Finding> findings;
  /// Each probe's inputs and results. The metadata's "source" describes the back end.
  Safetensors vectors;
};

/// Runs every probe twice on `backend` in both precisions, and compares with the reference.
[[nodiscard]] Recording record(const Backend& backend);

/// Trains every probe's network on both back ends, through a step that diverges. `graphed` must run
/// the steps as graphs, and give the same bits.
[[nodiscard]] std::vector<Finding> compare_graphs(const Backend& graphed, const Backend& ordinary);

/// Gives `backend` the recorded inputs, and compares with the recorded results. A probe that is
/// newer than the recording is left out.
[[nodiscard]] std::vector<Finding> replay(const Safetensors& vectors, const Backend& backend);

}  // namespace lamina::test
