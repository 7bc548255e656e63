#pragma once

#include <vector>

#include "converters/onnx/constants.hpp"

namespace lamina::converters {

/// Moves what can be computed now into `constants`, and passes over nodes that change nothing. The
/// last node of an activation that is spelt out in several becomes that activation's operator,
/// and likewise for layer norm, recurrent layers and PyTorch's as_strided. Nodes may be left that
/// nothing reads. `type` is that of the graph's numbers.
void simplify(std::vector<Node>& nodes, Constants& constants, const std::string& input,
              ElementType type);

}  // namespace lamina::converters
