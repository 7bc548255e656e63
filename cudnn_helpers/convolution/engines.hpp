#pragma once

// The choice of an engine for a float32 convolution.

#include "cudnn_helpers/convolution/graph_api.hpp"
#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// The best engine that the options allow. The choice for a problem lasts as long as the program,
/// so that every plan and every network computes it alike. Throws Unsupported if there is none.
[[nodiscard]] const ConvolutionEngine& choose_engine(const ConvolutionProblem& problem,
                                                     const Context& context);

/// Throws Unsupported, for either of cuDNN's interfaces.
[[noreturn]] void fail_as_without_algorithm(ConvolutionPass pass, bool deterministic,
                                            std::size_t workspace_limit);

}  // namespace lamina::cudnn
