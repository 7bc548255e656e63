#pragma once

// A float64 convolution for cuDNN's legacy calls, and the choice of its algorithms.

#include <cstddef>
#include <string_view>

#include "cudnn_helpers/convolution/graph_api.hpp"
#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

struct Convolution {
  explicit Convolution(const ConvolutionProblem& problem);

  TensorDescriptor x;  ///< the extended input
  FilterDescriptor w;
  ConvolutionDescriptor operation;
  TensorDescriptor y;
};

/// `Id` is cuDNN's enumeration for one of the three passes.
template <class Id>
struct Algorithm {
  Id id{};
  std::string_view name{};
  std::size_t workspace_bytes = 0;
};

/// The best algorithm that the options allow for a problem, whose pass must be that of `Id`. Throws
/// Unsupported if there is none.
template <class Id>
[[nodiscard]] Algorithm<Id> choose_algorithm(const ConvolutionProblem& problem,
                                             const Context& context);

[[nodiscard]] HelperChoice make_legacy_convolution(const HelperRequest& request,
                                                   const Context& context);

}  // namespace lamina::cudnn
