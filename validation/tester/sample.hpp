#pragma once

// What goes into one pass of a layer under test, and what comes out.

#include <optional>
#include <string>
#include <vector>

#include <lamina/layer_tester.hpp>
#include "core/arithmetic.hpp"
#include "core/random.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::tester {

/// All in one precision but ids, and in N, C, H, W order.
struct Sample {
  std::vector<Tensor> inputs{};
  std::vector<Tensor> parameters{};
  /// The gradient of the output or, for an output layer, the targets.
  Tensor upstream{};
  /// Empty, or one for each sequence. The padding holds zeros.
  std::vector<Index> lengths{};

  [[nodiscard]] Index batch() const { return upstream.shape()[0]; }
  [[nodiscard]] DType dtype() const { return upstream.dtype(); }
  [[nodiscard]] Sample cast(DType dtype) const;
};

/// Whatever a pass did not compute is empty.
struct Results {
  Tensor output{};
  /// Of an output layer: one for each example.
  Tensor losses{};
  std::vector<Tensor> input_gradients{};
  /// For a running statistic, its next value.
  std::vector<Tensor> parameter_gradients{};

  friend bool operator==(const Results&, const Results&) = default;
};

/// In float64. Parameters that start as constants are random too: zeros and ones would hide faults.
[[nodiscard]] Sample draw_sample(const Layer& layer, Index batch,
                                 const std::optional<InputRange>& range, Random& random);

/// Its sequences end there.
[[nodiscard]] Sample with_lengths(const Layer& layer, Sample sample, std::vector<Index> lengths);
/// Some steps of its sequences, with no lengths. Only a layer that changes their number needs them
/// to start at 0.
[[nodiscard]] Sample with_steps(const Layer& layer, Sample sample, Range steps);

/// Its inputs become a few small integers, which are full of ties and zeros.
[[nodiscard]] Sample with_integer_inputs(const Sample& sample);

[[nodiscard]] bool is_finite(const Results& results);
/// For the reference's results, which judge all else. Throws an Error that names the tensor.
void require_finite(const Results& results);

/// "input", or "input 2" if there are several.
[[nodiscard]] std::string input_name(const Layer& layer, std::size_t input);

/// As in "[1, 0, 3, 2]".
[[nodiscard]] std::string index_text(const Shape& shape, Index position);

}  // namespace lamina::tester
