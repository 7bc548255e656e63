#pragma once

// Tiny networks, each of which rests on something that cuDNN's documents leave open. On a GPU they
// settle it, and what the GPU computed is kept so that machines without one can replay it.

#include <functional>
#include <string>
#include <vector>

#include <lamina/cudnn_options.hpp>
#include "core/safetensors.hpp"
#include "layers/contract/backend.hpp"

namespace lamina::test {

using BackendSource = std::function<const Backend&(const CudnnOptions& options, Storage storage)>;

[[nodiscard]] const Backend& reference_for_all(const CudnnOptions& options, Storage storage);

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

/// Runs every probe twice in each precision, and compares with the reference.
[[nodiscard]] Recording record(const BackendSource& source);

/// Trains every probe's network with and without graphs, through a step that diverges, and
/// compares the bits.
[[nodiscard]] std::vector<Finding> compare_graphs(const BackendSource& source);

/// Gives the back ends the recorded inputs, and compares with the recorded results. A probe that is
/// newer than the recording is left out.
[[nodiscard]] std::vector<Finding> replay(const Safetensors& vectors, const BackendSource& source);

}  // namespace lamina::test
