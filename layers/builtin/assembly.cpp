#include "layers/builtin/assembly.hpp"

#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

template <class T>
class AssemblyReference final : public reference::ReferenceHelper<T> {
 public:
  explicit AssemblyReference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request), corners_(corners_of(*request.layer)) {}

 private:
  void forward(Operands<T> step) const override {
    for (std::size_t k = 0; k < corners_.size(); ++k) {
      for_each_value(k, [&](Index in, Index out) { step.output()[out] = step.input(k)[in]; });
    }
  }

  void backward(Operands<T> step) const override {
    for (std::size_t k = 0; k < corners_.size(); ++k) {
      if (T* gradient = step.input_gradient(k)) {
        for_each_value(k, [&](Index in, Index out) { gradient[in] = step.output_gradient()[out]; });
      }
    }
  }

  /// Calls `visit(position in the input, position in the output)`.
  template <class Visit>
  void for_each_value(std::size_t input, const Visit& visit) const {
    const Coordinates size = sizes_of(this->layer_.input_shapes[input]);
    const Coordinates corner = corners_[input];
    const Index width = sizes_of(this->layer_.output_shape).column;
    Index position = 0;
    for (Index n = 0; n < this->out_.batch; ++n) {
      for (Index c = corner.channel; c < corner.channel + size.channel; ++c) {
        for (Index y = corner.row; y < corner.row + size.row; ++y) {
          for (Index x = corner.column; x < corner.column + size.column; ++x) {
            visit(position++, this->out_.at(n, c, y * width + x));
          }
        }
      }
    }
  }

  std::vector<Coordinates> corners_;
};

}  // namespace

std::vector<Coordinates> corners_of(const Layer& layer) {
  const Coordinates whole = sizes_of(layer.output_shape);
  std::vector<Coordinates> corners;
  Coordinates next;
  for (const Shape& input : layer.input_shapes) {
    corners.push_back(next);
    const Coordinates size = sizes_of(input);
    next.column += size.column;
    if (next.column == whole.column) next = {next.channel, next.row + size.row, 0};
    if (next.row == whole.row) next = {next.channel + size.channel, 0, 0};
  }
  return corners;
}

HelperChoice make_reference_assembly(const HelperRequest& request) {
  return make_helper<AssemblyReference>(request);
}

}  // namespace lamina
