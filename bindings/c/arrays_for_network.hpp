#pragma once

// What fit, output and evaluate share for arrays, to which they apply no preprocessing.

#include <lamina/evaluation.hpp>
#include "commands/frontend.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina::c {

/// Returns the number of examples. Throws InputError unless they fit the network.
Index check_examples(const MultiLayerNetwork& network, const BatchView& data);

/// For a model of a table, which has no way to encode an array.
void warn_of_array_for_table(commands::Frontend& frontend, const MultiLayerNetwork& network);
/// The model would otherwise give wrong results for raw pixels or raw columns, with no sign of it.
void warn_of_raw_features(commands::Frontend& frontend, const MultiLayerNetwork& network,
                          TensorView features);

/// In the batches that `lamina eval` takes, so that the sums have the same bits.
[[nodiscard]] Evaluation evaluate_examples(const MultiLayerNetwork& network, const BatchView& data);

}  // namespace lamina::c
