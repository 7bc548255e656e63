#include "layers/builtin/convolution.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "layers/builtin/reference_maths.hpp"
#include "layers/builtin/window.hpp"

namespace lamina {
namespace {

using reference::Matrix;
using reference::Write;

/// Unrolls one group of one example at a time into a matrix of patches (im2col), and multiplies.
template <class T>
class ConvolutionReference final : public reference::ReferenceHelper<T> {
 public:
  explicit ConvolutionReference(const HelperRequest& request)
      : reference::ReferenceHelper<T>(request),
        window_(window_of(this->layer_)),
        groups_(groups_of(this->layer_)),
        inputs_(this->in_.channels / groups_),
        outputs_(this->out_.channels / groups_),
        depth_(inputs_ * window_.taps()),
        patches_(this->needs_.forward_scratch_bytes, Shape{depth_, this->out_.pixels}.elements()),
        input_(request, this->in_.size(), this->needs_),
        weight_(request, this->out_.channels * depth_, this->needs_) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    this->needs_.algorithm = "im2col";
  }

 private:
  struct Factors {
    const T* input;
    const T* weight;
  };

  [[nodiscard]] Factors factors_of(Operands<T> step) const {
    return {input_.of(step.input(), step), weight_.of(step.parameter(weight_name), step)};
  }

  void forward(Operands<T> step) const override {
    const Factors factors = factors_of(step);
    const auto& out = this->out_;
    for (Index n = 0; n < out.batch; ++n) {
      for (Index g = 0; g < groups_; ++g) {
        matmul(weight(factors, g), unroll(step, factors, n, g),
               step.output() + out.at(n, g * outputs_, 0), Write::overwrite,
               this->request_.threads);
      }
    }
    reference::add_bias(out, step.parameter(bias_name), step.output());
    this->activate_output(step);
  }

  void backward(Operands<T> step) const override {
    this->activation_backward(step, step.output_gradient());
    reference::bias_gradient(this->out_, step.output_gradient(), step.gradient(bias_name));
    round_values(step.output_gradient(), this->out_.size(), this->request_.precision,
                 step.output_gradient());
    const Factors factors = factors_of(step);
    for (Index n = 0; n < this->out_.batch; ++n) {
      for (Index g = 0; g < groups_; ++g) backward_group(step, factors, n, g);
    }
  }

  void backward_group(Operands<T> step, Factors factors, Index example, Index group) const {
    const int threads = this->request_.threads;
    const Matrix<T> upstream{step.output_gradient() + this->out_.at(example, group * outputs_, 0),
                             outputs_, this->out_.pixels};
    matmul(upstream, unroll(step, factors, example, group).transposed(),
           step.gradient(weight_name) + group * outputs_ * depth_,
           example == 0 ? Write::overwrite : Write::add, threads);
    if (!this->request_.input_gradient) return;
    T* patches = patches_.in(step.scratch());
    T* image = step.input_gradient() + this->in_.at(example, group * inputs_, 0);
    matmul(weight(factors, group).transposed(), upstream, patches, Write::overwrite, threads);
    const Index taps = window_.taps();
    reference::in_parallel(threads, inputs_, taps * this->out_.pixels, [&](Index channel) {
      std::fill_n(image + channel * this->in_.pixels, this->in_.pixels, T{0});
      for (Index tap = channel * taps; tap < (channel + 1) * taps; ++tap) {
        for_each_patch_cell(window_, tap,
                            [&](Index patch, Index pixel) { image[pixel] += patches[patch]; });
      }
    });
  }

  [[nodiscard]] Matrix<T> weight(Factors factors, Index group) const {
    return {factors.weight + group * outputs_ * depth_, outputs_, depth_};
  }

  [[nodiscard]] Matrix<T> unroll(Operands<T> step, Factors factors, Index example,
                                 Index group) const {
    const T* image = factors.input + this->in_.at(example, group * inputs_, 0);
    T* patches = patches_.in(step.scratch());
    const Index pixels = this->out_.pixels;
    reference::in_parallel(this->request_.threads, depth_, pixels, [&](Index tap) {
      std::fill_n(patches + tap * pixels, pixels, T{0});
      for_each_patch_cell(window_, tap,
                          [&](Index patch, Index pixel) { patches[patch] = image[pixel]; });
    });
    return {patches, depth_, pixels};
  }

  Window window_;
  Index groups_;
  Index inputs_;  ///< the channels of one group
  Index outputs_;
  Index depth_;
  Slot<T> patches_;
  reference::Factor<T> input_;
  reference::Factor<T> weight_;
};

}  // namespace

void check_filters(const Layer& layer, Index n_out, Index groups) {
  const Index channels = layer.input_shape()[0];
  if (channels % groups != 0 || n_out % groups != 0) {
    throw InputError(fmt::format(
        "groups is {}, which must divide both the {} channels of its input {} and its n_out of {}; "
        "change one of them",
        groups, channels, layer.describe_input(0), n_out));
  }
  check_filter_size(window_of(layer), channels / groups);
}

void check_filter_size(const Window& window, Index channels) {
  if (Shape{channels, window.rows.kernel, window.columns.kernel}.elements() >
      limits::filter_values) {
    throw InputError(fmt::format(
        "one filter is past the limit of {} values; use a smaller kernel or fewer channels",
        limits::filter_values));
  }
}

HelperChoice make_reference_convolution(const HelperRequest& request) {
  return make_helper<ConvolutionReference>(request);
}

}  // namespace lamina
