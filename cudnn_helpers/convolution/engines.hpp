#pragma once

// The choice of an engine for a float32 convolution.

#include "cudnn_helpers/convolution/choices.hpp"

namespace lamina::cudnn {

/// The best engine that the options allow, for a problem with no ending. Throws Unsupported if
/// there is none.
[[nodiscard]] const ConvolutionEngine& choose_engine(const ConvolutionProblem& problem,
                                                     const Context& context);

/// For a problem with an ending. Null unless there is one that passes NaN on, and that uses tensor
/// cores if `plain` does.
[[nodiscard]] const ConvolutionEngine* choose_fused_engine(const ConvolutionProblem& problem,
                                                           const ConvolutionEngine& plain,
                                                           const Context& context);

}  // namespace lamina::cudnn
