// An import makes a `reshape` layer only for a node that cannot read a view; see `with_own_shape`.

#include <lamina/layers/reshape.hpp>
#include "converters/onnx/table.hpp"

namespace lamina::converters {

void add_reshape(OnnxTable& table) {
  table.add_layer<Reshape>([](LayerWriter& writer) {
    // A size of 0 keeps that of the batch.
    const Sizes sizes = sizes_of(writer.layer().output_shape.batched(0));
    return writer.node("Reshape", {writer.input(), writer.list(sizes)});
  });
}

}  // namespace lamina::converters
