// The layers that join branches, and the fork from which branches start.

#include <vector>

#include "cudnn_helpers/layers/helpers.hpp"
#include "layers/builtin/assembly.hpp"

namespace lamina::cudnn {
namespace {

template <class T>
class AddHelper final : public CardHelper<T> {
 public:
  AddHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context),
        inputs_(request.layer->input_shapes.size()),
        values_(output_values(request)) {
    this->needs_.backward_in_place = true;
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    for (std::size_t k = 1; k < inputs_; ++k) {
      const T* so_far = k == 1 ? step.input(0) : step.output();
      turn.launch(values_, AddValues<T>{so_far, step.input(k), step.output()});
    }
  }

  void backward(const Turn& turn, Operands<T> step) const override {
    for (std::size_t k = 0; k < inputs_; ++k) {
      T* gradient = step.input_gradient(k);
      if (gradient == nullptr || gradient == step.output_gradient()) continue;
      turn.card().copy(gradient, step.output_gradient(), values_ * sizeof(T));
    }
  }

  std::size_t inputs_;
  Index values_;
};

/// One input of `concat` or `tile_assembly`.
struct Part {
  Tile tile;
  Index values;
};

std::vector<Part> parts_of(const HelperRequest& request) {
  const Layer& layer = *request.layer;
  const Cell whole = sizes_of(layer.output_shape);
  std::vector<Part> parts;
  parts.reserve(layer.input_shapes.size());
  for (const Cell& corner : corners_of(layer)) {
    const Shape& input = layer.input_shapes[parts.size()];
    const Cell size = sizes_of(input);
    parts.push_back({.tile = {.channels = {corner.channel, size.channel, whole.channel},
                              .rows = {corner.row, size.row, whole.row},
                              .columns = {corner.column, size.column, whole.column}},
                     .values = input.batched(request.batch).elements()});
  }
  return parts;
}

template <class T>
class AssemblyHelper final : public CardHelper<T> {
 public:
  AssemblyHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context), parts_(parts_of(request)) {
    this->needs_.algorithm = own_kernel;
  }

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      turn.launch(parts_[k].values, PlaceTile<T>{parts_[k].tile, step.input(k), step.output()});
    }
  }

  void backward(const Turn& turn, Operands<T> step) const override {
    for (std::size_t k = 0; k < parts_.size(); ++k) {
      T* gradient = step.input_gradient(k);
      if (gradient == nullptr) continue;
      turn.launch(parts_[k].values, CutTile<T>{parts_[k].tile, step.output_gradient(), gradient});
    }
  }

  std::vector<Part> parts_;
};

template <class T>
class ForkHelper final : public CardHelper<T> {
 public:
  ForkHelper(const ConversionRequest& request, const Context& context)
      : CardHelper<T>(context), values_(request.example.batched(request.batch).elements()) {}

 private:
  void forward(const Turn& /*turn*/, Operands<T> /*step*/) const override {}
  void backward(const Turn& turn, Operands<T> step) const override {
    T* total = step.input_gradient();
    turn.launch(values_, AddValues<T>{total, step.output_gradient(), total});
  }

  Index values_;
};

}  // namespace

HelperChoice make_add(const HelperRequest& request, const Context& context) {
  return make_helper<AddHelper>(request, context);
}

HelperChoice make_assembly(const HelperRequest& request, const Context& context) {
  return make_helper<AssemblyHelper>(request, context);
}

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const Context& context) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<ForkHelper<T>>(request, context);
  });
}

}  // namespace lamina::cudnn
