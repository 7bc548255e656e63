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

Tile::Axis axis_of(Index start, Index size, Index whole) {
  return {static_cast<Position>(start), static_cast<Position>(size), static_cast<Position>(whole)};
}

std::vector<Part> parts_of(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  require_addressable(layer.output_shape.batched(request.batch));
  const Coordinates whole = sizes_of(layer.output_shape);
  std::vector<Part> parts;
  parts.reserve(layer.input_shapes.size());
  for (const Coordinates& corner : corners_of(layer)) {
    const Shape& input = layer.input_shapes[parts.size()];
    const Coordinates size = sizes_of(input);
    const Tile::Axis channels = axis_of(corner.channel, size.channel, whole.channel);
    const Tile::Axis rows = axis_of(corner.row, size.row, whole.row);
    const Tile::Axis columns = axis_of(corner.column, size.column, whole.column);
    parts.push_back({request.input_layout == Layout::nchw ? Tile{channels, rows, columns}
                                                          : Tile{rows, columns, channels},
                     input.batched(request.batch).elements()});
  }
  return parts;
}

template <class T>
class AssemblyHelper final : public GpuHelper<T> {
 public:
  AssemblyHelper(const HelperRequest& request, const Context& context)
      : GpuHelper<T>(context, request.dtype, request.input_layout), parts_(parts_of(request)) {}

 private:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      move(queue, parts_[k], false, step.input(k), step.output());
    }
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      T* gradient = step.input_gradient(k);
      if (gradient != nullptr) move(queue, parts_[k], true, step.output_gradient(), gradient);
    }
  }

  void move(const LockedQueue& queue, const Part& part, bool cuts, Source from, Target to) const {
    queue.launch(part.values, MoveTile<T>{part.tile, cuts, this->needs_.output_storage, from, to});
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
