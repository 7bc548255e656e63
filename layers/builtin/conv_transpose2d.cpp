#include <lamina/layers/conv_transpose2d.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "layers/builtin/convolution.hpp"
#include "layers/builtin/reference_maths.hpp"

namespace lamina {
namespace {

using reference::Matrix;
using reference::Write;

void list_fields(Object& object, ConvTranspose2D& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.required("kernel", settings.kernel);
  object.optional("stride", settings.stride);
  object.optional("padding", settings.padding, size_from_zero);
  object.optional("output_padding", settings.output_padding, size_from_zero);
  object.optional("bias", settings.bias);
  object.optional("activation", settings.activation);
  weight_fields(object, settings);
}

WindowAxis mirrored_axis(const ConvTranspose2D& settings, Index size, Index Size2D::* axis,
                         std::string_view unit) {
  const Index stride = settings.stride.*axis;
  const Index padding = settings.padding.*axis;
  const Index extra = settings.output_padding.*axis;
  if (extra >= stride) {
    throw InputError(fmt::format(
        "output_padding is {} {}, but must be less than the stride of {}; add more with pad2d",
        extra, unit, stride));
  }
  const Index spread = (size - 1) * stride + settings.kernel.*axis + extra;
  if (spread <= 2 * padding) {
    throw InputError(
        fmt::format("a padding of {} on each side leaves none of its {} {}; use less padding",
                    padding, spread, unit));
  }
  return {.input = spread - 2 * padding,
          .output = size,
          .kernel = settings.kernel.*axis,
          .stride = stride,
          .before = padding,
          .after = padding};
}

/// The layer's Window is that of the convolution whose input gradient it computes. So it slides
/// over the layer's output, and gives the size of its input.
void resolve(Layer& layer, const Defaults& defaults) {
  const auto& settings = layer.settings<ConvTranspose2D>();
  const Shape& input = layer.input_shape();
  require_image(input);
  const Window window{mirrored_axis(settings, input[1], &Size2D::rows, "rows"),
                      mirrored_axis(settings, input[2], &Size2D::columns, "columns")};
  layer.geometry = window;
  check_filter_size(window, std::max(input[0], settings.n_out));
  layer.output_shape = {settings.n_out, window.rows.input, window.columns.input};
  layer.activation = settings.activation.value_or(defaults.activation);

  // Each output sees only one tap in a stride, so here the strides divide the fan-in.
  const auto strides = static_cast<double>(settings.stride.rows * settings.stride.columns);
  const auto [rows, columns] = settings.kernel;
  add_weight_and_bias(layer, settings, defaults, {settings.n_out, input[0], rows, columns},
                      1 / strides);
  ParameterSpec& weight = layer.parameters.front();
  weight.shape = {input[0], settings.n_out, rows, columns};
  weight.deviation *= std::sqrt(strides);
  layer.flops =
      2 * static_cast<double>(weight.shape.elements()) * static_cast<double>(pixels_of(input));
}

/// Multiplies one example at a time into a matrix of patches, and adds those to the output.
template <class T>
class Reference final : public reference::ReferenceHelper<T> {
 public:
  explicit Reference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request),
        window_(window_of(this->layer_)),
        depth_(this->out_.channels * window_.taps()),
        patches_(this->needs_.forward_scratch_bytes, Shape{depth_, this->in_.pixels}.elements()),
        input_(request, this->in_.size(), this->needs_),
        weight_(request, this->in_.channels * depth_, this->needs_) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.algorithm = "col2im";
  }

 private:
  void forward(Operands<T> step) const override {
    const T* input = input_.of(step.input(), step);
    const Matrix<T> filters = weight(step);
    T* patches = patches_.in(step.scratch());
    std::fill_n(step.output(), this->out_.size(), T{0});
    for (Index n = 0; n < this->in_.batch; ++n) {
      matmul(filters.transposed(), image(input, n), patches, Write::overwrite, this->in_.threads);
      for_each_cell(n, [&](Index patch, Index value) { step.output()[value] += patches[patch]; });
    }
    reference::add_bias(this->out_, step.parameter(bias_name), step.output());
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    const auto& in = this->in_;
    T* upstream = step.output_gradient();
    this->activation_backward(step, upstream);
    reference::bias_gradient(this->out_, upstream, step.gradient(bias_name));
    round_values(upstream, this->out_.size(), this->request_.precision, upstream);
    const T* input = input_.of(step.input(), step);
    const Matrix<T> filters = weight(step);
    T* patches = patches_.in(step.scratch());
    const Matrix<T> gathered{patches, depth_, in.pixels};
    for (Index n = 0; n < in.batch; ++n) {
      std::fill_n(patches, depth_ * in.pixels, T{0});
      for_each_cell(n, [&](Index patch, Index value) { patches[patch] = upstream[value]; });
      matmul(image(input, n), gathered.transposed(), step.gradient(weight_name),
             n == 0 ? Write::overwrite : Write::add, in.threads);
      if (!this->request_.input_gradient) continue;
      matmul(filters, gathered, step.input_gradient() + in.at(n, 0, 0), Write::overwrite,
             in.threads);
    }
  }

  [[nodiscard]] Matrix<T> weight(Operands<T> step) const {
    return {weight_.of(step.parameter(weight_name), step), this->in_.channels, depth_};
  }

  [[nodiscard]] Matrix<T> image(const T* input, Index example) const {
    return {input + this->in_.at(example, 0, 0), this->in_.channels, this->in_.pixels};
  }

  /// Calls `visit(position in the patches, position in the output)`, but not for what the padding
  /// takes off.
  template <class Visit>
  void for_each_cell(Index example, const Visit& visit) const {
    const auto& out = this->out_;
    const Index taps = window_.taps();
    reference::in_parallel(out.threads, out.channels, taps * this->in_.pixels, [&](Index channel) {
      for (Index tap = channel * taps; tap < (channel + 1) * taps; ++tap) {
        for_each_patch_cell(window_, tap, [&](Index patch, Index value) {
          visit(patch, out.at(example, 0, 0) + value);
        });
      }
    });
  }

  Window window_;
  Index depth_;
  Slot<T> patches_;
  reference::Factor<T> input_;
  reference::Factor<T> weight_;
};

}  // namespace

LayerType conv_transpose2d_type() {
  return {ConvTranspose2D::type, settings_fields<ConvTranspose2D, list_fields>, resolve,
          make_reference<Reference>};
}

}  // namespace lamina
