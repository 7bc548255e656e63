#pragma once

// The bias and the activation with which several layers end.

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// Both passes do nothing if the layer has no bias.
template <class T>
class Bias {
 public:
  explicit Bias(const HelperRequest& request)
      : values_(describe_output(request)),
        bias_(describe_channels(request.dtype, request.layer->output_shape)) {}

  void add(const LockedQueue& queue, Operands<T> step, T* values) const {
    if (step.parameter(bias_name) == nullptr) return;
    check(cudnnAddTensor(queue.cudnn(), &one<T>, bias_, step.parameter(bias_name), &one<T>, values_,
                         values),
          "add a bias");
  }

  void backward(const LockedQueue& queue, Operands<T> step, const T* upstream) const {
    if (step.gradient(bias_name) == nullptr) return;
    check(cudnnConvolutionBackwardBias(queue.cudnn(), &one<T>, values_, upstream, &zero<T>, bias_,
                                       step.gradient(bias_name)),
          "sum a bias gradient");
  }

 private:
  TensorDescriptor values_;
  TensorDescriptor bias_;
};

/// A layer's activation, from x to y, by cuDNN or by our own kernel.
template <class T>
class ActivationFunction {
 public:
  explicit ActivationFunction(const HelperRequest& request)
      : activation_(request.layer->activation),
        count_(output_values(request)),
        values_(describe_output(request)) {
    if (!is_identity() && activation_ != Activation::softmax && !has_own_kernel(activation_)) {
      function_ = describe_activation(activation_);
    }
  }

  [[nodiscard]] bool is_identity() const { return activation_ == Activation::identity; }
  /// cuDNN's backward pass takes both x and y. ReLU has the same slope at either, so y stands for
  /// both.
  [[nodiscard]] bool backward_reads_x() const {
    return slope_needs_input(activation_) ||
           (function_ != nullptr && activation_ != Activation::relu);
  }
  [[nodiscard]] bool backward_reads_y() const {
    return !is_identity() && !slope_needs_input(activation_);
  }
  [[nodiscard]] bool may_overwrite_x() const {
    return !backward_reads_x() && activation_ != Activation::softmax;
  }

  void forward(const LockedQueue& queue, const T* x, T* y) const {
    if (is_identity()) {
      queue.gpu().copy(y, x, count_ * sizeof(T));
    } else if (has_own_kernel(activation_)) {
      queue.launch(count_, Activate<T>{activation_, x, y});
    } else if (activation_ == Activation::softmax) {
      check(cudnnSoftmaxForward(queue.cudnn(), CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL,
                                &one<T>, values_, x, &zero<T>, values_, y),
            "run a softmax");
    } else {
      check(cudnnActivationForward(queue.cudnn(), function_, &one<T>, values_, x, &zero<T>, values_,
                                   y),
            "run an activation");
    }
  }

  /// Not for the identity. `dx` may be `dy`.
  void backward(const LockedQueue& queue, const T* x, const T* y, const T* dy, T* dx) const {
    const T* kept = backward_reads_x() ? x : y;
    if (has_own_kernel(activation_)) {
      queue.launch(count_, ActivateBackward<T>{activation_, kept, dy, dx});
    } else if (activation_ == Activation::softmax) {
      check(cudnnSoftmaxBackward(queue.cudnn(), CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL,
                                 &one<T>, values_, y, values_, dy, &zero<T>, values_, dx),
            "run a softmax backward");
    } else {
      check(cudnnActivationBackward(queue.cudnn(), function_, &one<T>, values_, y, values_, dy,
                                    values_, kept, &zero<T>, values_, dx),
            "run an activation backward");
    }
  }

 private:
  Activation activation_;
  Index count_;
  TensorDescriptor values_;
  ActivationDescriptor function_;
};

/// The activation at the end of a layer. It runs in place where it may.
template <class T>
class FinalActivation {
 public:
  FinalActivation(const HelperRequest& request, Requirements& needs) : function_(request) {
    if (!function_.may_overwrite_x()) input_ = Slot<T>(needs.saved_bytes, output_values(request));
    if (function_.backward_reads_y()) needs.backward_reads_output = true;
  }

  /// Where the layer puts its result before `forward`.
  [[nodiscard]] T* input(Operands<T> step) const {
    return function_.may_overwrite_x() ? step.output() : input_.in(step.saved());
  }

  void forward(const LockedQueue& queue, Operands<T> step) const {
    if (!function_.is_identity()) function_.forward(queue, input(step), step.output());
  }

  /// Returns the gradient of `input`, which replaces that of the output.
  [[nodiscard]] const T* backward(const LockedQueue& queue, Operands<T> step) const {
    T* gradient = step.output_gradient();
    if (!function_.is_identity()) {
      function_.backward(queue, input(step), step.output(), gradient, gradient);
    }
    return gradient;
  }

 private:
  ActivationFunction<T> function_;
  Slot<T> input_;
};

}  // namespace lamina::cudnn
