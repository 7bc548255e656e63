#pragma once

#include <vector>

#include "converters/onnx/constants.hpp"

namespace lamina::converters {

/// PyTorch's default exporter may spell out every step of a recurrent layer. This gives each such
/// layer an LSTM or a GRU node, whose output then stands for the states of those steps.
void roll_up_steps(std::vector<Node>& nodes, Constants& constants);

}  // namespace lamina::converters
