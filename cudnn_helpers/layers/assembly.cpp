// The concat and tile_assembly layers.

#include "layers/builtin/assembly.hpp"

#include <vector>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {
namespace {

/// One input of `concat` or `tile_assembly`.
struct Part {
  Tile tile;
  Index values;
};

std::vector<Part> parts_of(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  const Coordinates whole = sizes_of(layer.output_shape);
  std::vector<Part> parts;
  parts.reserve(layer.input_shapes.size());
  for (const Coordinates& corner : corners_of(layer)) {
    const Shape& input = layer.input_shapes[parts.size()];
    const Coordinates size = sizes_of(input);
    parts.push_back({.tile = {.channels = {corner.channel, size.channel, whole.channel},
                              .rows = {corner.row, size.row, whole.row},
                              .columns = {corner.column, size.column, whole.column}},
                     .values = input.batched(request.batch).elements()});
  }
  return parts;
}

template <class T>
class AssemblyHelper final : public GpuHelper<T> {
 public:
  AssemblyHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context), parts_(parts_of(request)) {
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      queue.launch(parts_[k].values, PlaceTile<T>{parts_[k].tile, step.input(k), step.output()});
    }
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      T* gradient = step.input_gradient(k);
      if (gradient == nullptr) continue;
      queue.launch(parts_[k].values, CutTile<T>{parts_[k].tile, step.output_gradient(), gradient});
    }
  }

  std::vector<Part> parts_;
};

}  // namespace

HelperChoice make_concat(const HelperRequest& request, const Context& context) {
  return make_helper<AssemblyHelper>(request, context);
}

HelperChoice make_tile_assembly(const HelperRequest& request, const Context& context) {
  return make_helper<AssemblyHelper>(request, context);
}

}  // namespace lamina::cudnn
