#pragma once

// What `lamina::train` shares with `fit`, beside its loop.

#include <lamina/network.hpp>
#include "nn/runtime/batch_view.hpp"

namespace lamina {

class SplitNetwork;

/// `network.fit`. With a `split` of it, the batches hold the outputs of its frozen body.
bool fit_epochs(MultiLayerNetwork& network, DataSetIterator& data, const FitOptions& options,
                SplitNetwork* split);

/// Throws InputError for a softmax over one value, which is always 1 and passes no gradient on,
/// and for balanced class weights that have not been counted.
void require_learnable(const MultiLayerNetwork& network);

/// The steps of one epoch, which it finds by a pass over the data. Every rank makes the call.
[[nodiscard]] Index count_batches(const MultiLayerNetwork& network, DataSetIterator& data);

/// One step, as `fit` of a batch.
double fit_one_batch(MultiLayerNetwork& network, const BatchView& batch);

}  // namespace lamina
