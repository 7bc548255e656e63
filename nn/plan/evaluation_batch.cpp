#include "nn/plan/evaluation_batch.hpp"

#include "nn/runtime/engine.hpp"

namespace lamina {

Index least_batch(const Blueprint& blueprint) {
  const bool is_on_host = &blueprint.assignments.front().backend->device() == &host_device();
  return is_on_host ? 1 : InferenceParts(blueprint).most();
}

Index least_batch(const MultiLayerNetwork& network) {
  return least_batch(engine_of(network).blueprint());
}

}  // namespace lamina
