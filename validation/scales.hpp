#pragma once

// The magnitudes that errors are measured against, for the validator and the layer tester alike.
//
// A tensor's scale is usually its own largest magnitude. But a result that cancels to nearly
// nothing keeps the rounding of the terms that it came from, so each rule here also looks at the
// tensors that hold those terms: its neighbours. docs/validation.md derives the figures.

#include <functional>
#include <span>
#include <vector>

#include "layers/contract/layer.hpp"
#include "validation/comparator.hpp"

namespace lamina::validation {

/// The scale of a tensor that may cancel, such as the gradient of a bias before batch norm. `own`
/// is its largest magnitude, and `neighbours` that of the tensors beside it.
[[nodiscard]] double scale_among(double own, double neighbours, DType dtype);

/// How large a layer's inputs are, and what it multiplies them by.
struct InputSizes {
  /// `largest` has the magnitude of each input. `largest_weight` gives that of the layer's first
  /// parameter, and is called only where that matters.
  [[nodiscard]] static InputSizes of(const Layer& layer, std::span<const double> largest,
                                     const std::function<double()>& largest_weight);

  /// The largest input times its gain.
  double largest_term = 0;
  /// For each input. It is 1, except in `scale` and `multiply`. Their factors may be tiny with
  /// nothing to cancel, and a least scale from the input alone would then hide any fault.
  std::vector<double> gains{};
};

/// An output that is truly zero is exact, as after a ReLU, so it has only a least scale.
[[nodiscard]] double output_scale(double own, double largest_term, DType dtype);

/// A loss is a sum of differences of logits, so below 1 its rounding no longer shrinks with it.
[[nodiscard]] double score_scale(double own);

/// It has the same bits on any number of threads.
[[nodiscard]] double sum_of_squares(TensorView tensor, int threads);

/// How large the gradient is from which a layer's backward pass starts.
struct UpstreamSize {
  /// Of a gradient of the layer's output.
  [[nodiscard]] static UpstreamSize of(TensorView gradient, int threads = 1);
  /// For a layer that ends a network. The gradient of its mean loss is about the outputs less the
  /// targets, over the number of positions in the batch.
  [[nodiscard]] static UpstreamSize of_loss(const Layer& layer, Index batch, double loss_scale = 1);

  double largest = 0;
  /// The usual size of its sum over one channel, which is what a bias's gradient is.
  double channel_sum = 0;
};

/// Sets the upstream gradient to zero for all examples but the first. In a layer that couples
/// examples, as batch norm does, their terms cancel each other. The input gradient that this gives
/// shows how large those terms are.
void keep_first_example(Tensor& upstream);

/// `gain` is that input's. `uncancelled` is the largest input gradient after `keep_first_example`,
/// or 0 for a layer that does not couple examples.
[[nodiscard]] double input_gradient_scale(double own, const UpstreamSize& upstream, double gain,
                                          double uncancelled, DType dtype);

/// The scales of one tensor for each of a layer's parameters, from their largest magnitudes. The
/// tensors are either the values, or else the gradients and the next running statistics. Gradients
/// count the upstream one among their neighbours.
[[nodiscard]] std::vector<double> parameter_scales(const Layer& layer, std::span<const double> own,
                                                   DType dtype, const UpstreamSize& upstream = {});

}  // namespace lamina::validation
