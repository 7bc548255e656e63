#pragma once

#include <span>

#include <lamina/data_set.hpp>
#include <lamina/tensor.hpp>
#include "core/arithmetic.hpp"

namespace lamina {

/// Makes `batch` those entries of the first axis of `source`, in that order.
void gather_rows(TensorView source, std::span<const Index> rows, Tensor& batch);

/// Throws InputError unless they make sense.
void check_options(const BatchOptions& options);
/// The positions that one rank takes of a batch.
[[nodiscard]] Range part_of(Range batch, Share share);

}  // namespace lamina
