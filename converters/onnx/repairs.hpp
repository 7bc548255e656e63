#pragma once

// Changes to a graph that its user must hear of. The nodes are those that its output needs.

#include <vector>

#include "converters/findings.hpp"
#include "converters/onnx/constants.hpp"

namespace lamina::converters {

/// No layer gives log-probabilities, so a final LogSoftmax becomes a Softmax.
void take_final_logarithm_off(std::vector<Node>& nodes, Findings& findings);

/// ONNX Script 0.5.6 names the bias that it folds a batch norm into after the convolution's input,
/// so two convolutions of one value end up with the same. Throws InputError if that leaves one
/// with a bias of the wrong size, unless it is all zeros.
void check_folded_biases(std::vector<Node>& nodes, const Constants& constants, Findings& findings);

}  // namespace lamina::converters
