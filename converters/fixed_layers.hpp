#pragma once

// Layers that stand for what other tools do without weights, such as taking one step of a sequence.
// Any weights of theirs are frozen. Faults throw InputError.

#include <string_view>

#include "converters/arrays.hpp"
#include "converters/draft.hpp"

namespace lamina::converters {

/// The layer that multiplies the channels at each position of `input` by a matrix.
[[nodiscard]] LayerConfig linear_layer(const Shape& input, Index outputs, bool bias);

/// A matrix whose row i has a 1 in column `ones[i]`. Any further rows are zero.
[[nodiscard]] Tensor one_hot_rows(Index rows, Index columns, const Sizes& ones);

/// These channels of `input`, and then zeros up to `width`.
Index add_choice(Draft& draft, std::string_view name, Index input, const Sizes& channels,
                 Index width);
/// The sum of the two halves of the channels, times a factor.
Index add_sum_of_halves(Draft& draft, Index input, double factor);

/// One step of a sequence, as a row. Unless it is the first, a network on sequences then takes only
/// its input's own length, which gets a notice.
Index add_step(Draft& draft, Index sequence, Index step, Findings& findings);

}  // namespace lamina::converters
