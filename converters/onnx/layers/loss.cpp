// A `loss` layer predicts with its activation alone. An import adds one where a graph ends in an
// image or a sequence.

#include <lamina/layers/loss.hpp>
#include "converters/onnx/table.hpp"

namespace lamina::converters {

void add_loss(OnnxTable& table) {
  table.add_layer<LossLayer>([](LayerWriter& writer) { return writer.input(); });
}

}  // namespace lamina::converters
