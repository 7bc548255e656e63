#pragma once

// Which parameters Muon takes as matrices, and where their step runs.

#include <memory>

#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"
#include "optim/update_kernel.hpp"

namespace lamina {

/// Whether it maps one hidden value to another. A table of embeddings, the weights of the loss and
/// a depthwise layer's separate kernels do not.
[[nodiscard]] bool is_hidden_matrix(const Layer& layer, const ParameterSpec& spec);

/// A GPU's matrices make a round trip to the CPU's kernel in each step.
[[nodiscard]] std::unique_ptr<MatrixUpdate> make_matrix_update(const Backend& backend,
                                                               const FlatParameters& matrices);

}  // namespace lamina
