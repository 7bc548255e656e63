#pragma once

// Lengths for the sequences that the validator and the layer tester run on.

#include <span>
#include <vector>

#include <lamina/data_set.hpp>
#include "core/arithmetic.hpp"
#include "core/random.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::validation {

[[nodiscard]] bool takes_lengths(const Graph& graph);
/// Whether a state can stand for the earlier steps, so that it can take a few at a time.
[[nodiscard]] bool is_causal(const Graph& graph);

/// One for each of `most`, up to that and such as the layers take. If there are several, one is as
/// long as it may be and another as short, and they are in no order.
[[nodiscard]] std::vector<Index> draw_lengths(const Graph& graph, std::span<const Index> most,
                                              Random& random);

/// A few steps more than the layers need. It calls for a smaller plan than the network's own, and
/// leaves a recurrent layer little time to magnify rounding.
[[nodiscard]] Index short_length(const Graph& graph);

/// A checked batch with drawn lengths of up to `longest`. Its padding holds NaN, or ids that are
/// out of range.
[[nodiscard]] DataSet with_random_lengths(const Graph& graph, DataSet batch, Index longest,
                                          Random& random);

/// Writes zeros past the end of each example. The steps are the tensor's last axis.
void zero_padding(Tensor& tensor, const Lengths& lengths);

/// Some steps of each example of a tensor whose last axis has `total`, as [N, channels, steps].
/// Those past the total are zeros.
[[nodiscard]] Tensor select_steps(TensorView tensor, Index total, Range steps);

}  // namespace lamina::validation
