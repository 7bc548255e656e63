#include <lamina/layers/conv2d.hpp>

#include <algorithm>

#include "layers/layer.hpp"
#include "layers/reference_maths.hpp"

namespace lamina {
namespace {

using reference::Matrix;
using reference::Write;

void list_fields(Object& object, Conv2D& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.required("kernel", settings.kernel);
  object.optional("stride", settings.stride);
  object.optional("padding", settings.padding);
  object.optional("dilation", settings.dilation);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  weight_fields(object, settings);
}

void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<Conv2D>();
  const Shape& input = layer.input_shape();
  layer.window =
      slide_window(input, settings.kernel, settings.stride, settings.padding, settings.dilation);
  layer.output_shape = layer.window.output_shape(settings.n_out);
  layer.activation = settings.activation.value_or(defaults.activation);
  add_weight_and_bias(layer, settings, defaults,
                      {settings.n_out, input[0], settings.kernel.rows, settings.kernel.columns},
                      static_cast<double>(settings.stride.rows * settings.stride.columns));
}

/// Unrolls one example at a time into a matrix of patches (im2col), and multiplies.
template <class T>
class Reference final : public reference::ReferenceHelper<T> {
 public:
  explicit Reference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request),
        depth_(this->in_.channels * this->layer_.window.taps()),
        patch_values_(Shape{depth_, this->out_.pixels}.elements()),
        patches_(this->needs_.forward_scratch_bytes, patch_values_) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.algorithm = "im2col";
  }

 private:
  void forward(Operands<T> step) const override {
    const auto& out = this->out_;
    for (Index n = 0; n < out.batch; ++n) {
      matmul(weight(step), unroll(step, n), step.output() + out.at(n, 0, 0), Write::overwrite,
             this->request_.threads);
    }
    reference::add_bias(out, step.parameter(1), step.output());
    reference::activate(this->layer_.activation, out, step.output());
  }

  void backward(Operands<T> step) const override {
    const auto& out = this->out_;
    const int threads = this->request_.threads;
    reference::activate_backward(this->layer_.activation, out, step.output(),
                                 step.output_gradient());
    reference::bias_gradient(out, step.output_gradient(), step.gradient(1));
    for (Index n = 0; n < out.batch; ++n) {
      const Matrix<T> upstream{step.output_gradient() + out.at(n, 0, 0), out.channels, out.pixels};
      matmul(upstream, unroll(step, n).transposed(), step.gradient(0),
             n == 0 ? Write::overwrite : Write::add, threads);
      if (!this->request_.input_gradient) continue;

      T* patches = patches_.in(step.scratch());
      T* image = step.input_gradient() + this->in_.at(n, 0, 0);
      matmul(weight(step).transposed(), upstream, patches, Write::overwrite, threads);
      std::fill_n(image, this->in_.channels * this->in_.pixels, T{0});
      for_each_cell([&](Index patch, Index pixel) { image[pixel] += patches[patch]; });
    }
  }

  [[nodiscard]] Matrix<T> weight(Operands<T> step) const {
    return {step.parameter(0), this->out_.channels, depth_};
  }

  [[nodiscard]] Matrix<T> unroll(Operands<T> step, Index example) const {
    const T* image = step.input() + this->in_.at(example, 0, 0);
    T* patches = patches_.in(step.scratch());
    std::fill_n(patches, patch_values_, T{0});
    for_each_cell([&](Index patch, Index pixel) { patches[patch] = image[pixel]; });
    return {patches, depth_, this->out_.pixels};
  }

  /// Calls `visit(position in the patches, position in the image)` for all but the padding.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    const auto& [rows, columns] = this->layer_.window;
    for (Index tap = 0; tap < depth_; ++tap) {
      const Index channel = tap / columns.kernel / rows.kernel;
      const Index top = tap / columns.kernel % rows.kernel * rows.dilation - rows.before;
      const Index left = tap % columns.kernel * columns.dilation - columns.before;
      for (Index i = 0; i < rows.output; ++i) {
        for (Index j = 0; j < columns.output; ++j) {
          const Index y = top + i * rows.stride;
          const Index x = left + j * columns.stride;
          if (y < 0 || y >= rows.input || x < 0 || x >= columns.input) continue;
          visit((tap * rows.output + i) * columns.output + j,
                (channel * rows.input + y) * columns.input + x);
        }
      }
    }
  }

  Index depth_;
  Index patch_values_;
  Slot<T> patches_;
};

}  // namespace

LayerType conv2d_type() {
  return {Conv2D::type, settings_fields<Conv2D, list_fields>, resolve, make_helper<Reference>};
}

}  // namespace lamina
