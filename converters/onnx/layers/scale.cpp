// An import makes a `scale` layer of a Mul by a constant, in `import_arithmetic`.

#include <lamina/layers/scale.hpp>
#include "converters/onnx/table.hpp"

namespace lamina::converters {

void add_scale(OnnxTable& table) {
  table.add_layer<ScaleLayer>(
      [](LayerWriter& writer) { return writer.by_channel("Mul", writer.input(), "weight"); });
}

}  // namespace lamina::converters
