#include "bindings/c/arrays_for_network.hpp"

#include "loaders/prediction.hpp"
#include "nn/plan/evaluation_batch.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::c {

Index check_examples(const MultiLayerNetwork& network, const BatchView& data) {
  return check_batch(engine_of(network).graph(), data);
}

void warn_of_array_for_table(commands::Frontend& frontend, const MultiLayerNetwork& network) {
  if (!network.preprocessing().table) return;
  frontend.warning(
      "the model is trained on a table, and takes an array as already encoded and scaled; give "
      "rows with named columns instead, to predict or to evaluate");
}

void warn_of_raw_features(commands::Frontend& frontend, const MultiLayerNetwork& network,
                          TensorView features) {
  warn_of_array_for_table(frontend, network);
  if (!normalises_bytes(network, features)) return;
  frontend.warning(
      "the model is trained on normalised images, but these bytes are only scaled to [0, 1]; "
      "predict instead, which applies the model's preprocessing, or normalise them yourself");
}

Evaluation evaluate_examples(const MultiLayerNetwork& network, const BatchView& data) {
  const Index batch_size =
      evaluation_batch(data.features.shape().example().elements(), least_batch(network));
  ViewIterator batches(data.features, data.labels.value(),
                       {.batch_size = batch_size, .shuffle = false}, data.weights, data.lengths);
  return network.evaluate(batches);
}

}  // namespace lamina::c
