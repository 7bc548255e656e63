#pragma once

// What the layers' reference helpers share. All of it is NCHW, and plain before it is fast.

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/half.hpp"
#include "core/threads.hpp"
#include "layers/builtin/blas.hpp"
#include "layers/contract/activation_function.hpp"
#include "layers/contract/helper.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::reference {

/// Calls `visit(item)` for `count` items that each take about `work` operations. No two may write
/// the same value, so the result is the same on any number of threads.
template <class Visit>
void in_parallel(int threads, Index count, Index work, const Visit& visit) {
  constexpr Index work_per_task = Index{1} << 14;
  const Blocks tasks(count, work_per_task / std::max<Index>(work, 1));
  parallel_for(threads, tasks.count(), Denormals::keep, [&](Index task, int /*worker*/) {
    const Range items = tasks[task];
    for (Index item = items.begin; item < items.end; ++item) visit(item);
  });
}

/// The sizes of a batch, [batch, channels, pixels]. Flat features are channels of one pixel.
struct Extent {
  Extent(Index examples, const Shape& example, int thread_count = 1)
      : batch(examples), channels(example[0]), pixels(pixels_of(example)), threads(thread_count) {}

  [[nodiscard]] Index size() const { return batch * channels * pixels; }
  [[nodiscard]] Index at(Index example, Index channel, Index pixel) const {
    return (example * channels + channel) * pixels + pixel;
  }
  /// Calls `visit(position)` for every value of one channel.
  template <class Visit>
  void for_channel(Index channel, const Visit& visit) const {
    for (Index n = 0; n < batch; ++n) {
      for (Index p = 0; p < pixels; ++p) visit(at(n, channel, p));
    }
  }

  // These call `visit` in parallel: with each position, each channel, each example, or the number
  // of each plane, which is one channel of one example.
  template <class Visit>
  void each_value(const Visit& visit) const {
    in_parallel(threads, size(), 1, visit);
  }
  template <class Visit>
  void each_channel(const Visit& visit) const {
    in_parallel(threads, channels, batch * pixels, visit);
  }
  template <class Visit>
  void each_example(const Visit& visit) const {
    in_parallel(threads, batch, channels * pixels, visit);
  }
  template <class Visit>
  void each_plane(const Visit& visit) const {
    in_parallel(threads, batch * channels, pixels, visit);
  }

  Index batch;
  Index channels;
  Index pixels;
  int threads;
};

/// In place.
template <class T>
void activate(Activation activation, const Extent& extent, T* values);

/// Turns the gradient of an activation's output into that of its input, in place. `kept` is that
/// output, or the input if `slope_needs_input`.
template <class T>
void activate_backward(Activation activation, const Extent& extent, const T* kept, T* gradient);

/// Both do nothing if the layer has no bias.
template <class T>
void add_bias(const Extent& extent, const T* bias, T* values);
template <class T>
void bias_gradient(const Extent& extent, const T* output_gradient, T* gradient);

/// An operand of a product. In half precision it is a rounded copy, in scratch memory.
template <class T>
class Factor {
 public:
  /// Adds the copy to both scratch sizes.
  Factor(const HelperRequest& request, Index count, Requirements& needs)
      : precision_(request.precision), count_(count) {
    if (precision_ == Precision::full) return;
    ScratchBytes bytes = needs.forward_scratch_bytes;
    bytes.cover(needs.backward_scratch_bytes);
    copy_ = Slot<T>(bytes, count);
    needs.forward_scratch_bytes = needs.backward_scratch_bytes = bytes;
  }

  [[nodiscard]] const T* of(const T* values, Operands<T> step) const {
    if (precision_ == Precision::full) return values;
    round_values(values, count_, precision_, copy_.in(step.scratch()));
    return copy_.in(step.scratch());
  }

 private:
  Precision precision_;
  Index count_;
  Slot<T> copy_;
};

/// The product and bias of a dense or an output layer, and their gradients.
template <class T>
class Linear {
 public:
  Linear(const HelperRequest& request, Requirements& needs);

  void forward(Operands<T> step, T* result) const;
  /// In half precision it rounds `result_gradient` in place.
  void backward(Operands<T> step, T* result_gradient) const;

 private:
  [[nodiscard]] Matrix<T> input(Operands<T> step) const;
  [[nodiscard]] Matrix<T> weight(Operands<T> step) const;

  HelperRequest request_;
  Index inputs_;
  Index outputs_;
  Factor<T> input_;
  Factor<T> weight_;
};

/// The base of reference helpers. They keep their input and output for backward.
template <class T>
class ReferenceHelper : public TypedHelper<T> {
 public:
  explicit ReferenceHelper(const HelperRequest& request)
      : request_(request),
        layer_(*request.layer),
        in_(request.batch, layer_.input_shapes.front(), request.threads),
        out_(request.batch, layer_.output_shape, request.threads) {
    this->needs_.backward_reads_input = true;
    this->needs_.backward_reads_output = true;
    if (keeps_activation_input())
      activation_input_ = Slot<T>(this->needs_.saved_bytes, out_.size());
  }

 protected:
  /// Applies the layer's activation to the output, in place.
  void activate_output(Operands<T> step) const {
    if (keeps_activation_input()) {
      std::copy_n(step.output(), out_.size(), activation_input_.in(step.saved()));
    }
    activate(layer_.activation, out_, step.output());
  }

  /// Takes `gradient` back through that activation, in place.
  void activation_backward(Operands<T> step, T* gradient) const {
    activate_backward(layer_.activation, out_,
                      keeps_activation_input() ? activation_input_.in(step.saved()) : step.output(),
                      gradient);
  }

  HelperRequest request_;
  const Layer& layer_;
  Extent in_;  ///< of the first input
  Extent out_;

 private:
  [[nodiscard]] bool keeps_activation_input() const {
    return request_.backward && slope_needs_input(layer_.activation);
  }

  Slot<T> activation_input_;
};

}  // namespace lamina::reference
