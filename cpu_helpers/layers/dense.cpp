// The dense and output layers.

#include <lamina/layers/output.hpp>
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "cpu_helpers/layers/linear.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class DenseHelper final : public TypedHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const InstructionSet& set)
      : linear_(request, set.kernels<T>(), this->needs_),
        epilogue_(request, set.kernels<T>(), Fusion::Reach::add, this->needs_),
        bias_backward_(set.kernels<T>(), epilogue_, this->needs_.backward_scratch_bytes) {}

 private:
  void prepare(Operands<T> step) const override { linear_.prepare(step); }

  void forward(Operands<T> step) const override {
    epilogue_.forward(step, step.parameter(1),
                      [&](const Finish<T>& finish) { linear_.forward(step, finish); });
  }

  void backward(Operands<T> step) const override {
    bias_backward_.run(step);
    linear_.backward(step, step.output_gradient());
  }

  Linear<T> linear_;
  Epilogue<T> epilogue_;
  BiasBackward<T> bias_backward_;
};

template <class T>
class OutputHelper final : public TypedHelper<T> {
 public:
  OutputHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        activation_(request.layer->activation),
        loss_(request.layer->settings<Output>().loss),
        batch_(request.batch),
        classes_(request.layer->output_shape[0]),
        linear_(request, kernels_, this->needs_),
        logits_(this->needs_.saved_bytes, batch_ * classes_),
        logit_gradient_(this->needs_.backward_scratch_bytes, batch_ * classes_),
        bias_gradient_(linear_.examples(), this->needs_.backward_scratch_bytes) {
    this->needs_.backward_reads_output = loss_ == Loss::mse;
  }

 private:
  void prepare(Operands<T> step) const override { linear_.prepare(step); }

  void forward(Operands<T> step) const override {
    T* logits = logits_.in(step.saved());
    linear_.forward(step, {.bias = step.parameter(1), .sums = logits});
    linear_.examples().run([&](const Chunk& chunk) {
      kernels_.activate(activation_, logits + chunk.offset(), chunk.rows,
                        step.output() + chunk.offset());
      if (step.targets() == nullptr) return;
      for (Index n = chunk.first_row; n < chunk.first_row + chunk.rows.count; ++n) {
        step.losses()[n] = loss_of(step, n * classes_);
      }
    });
  }

  void backward(Operands<T> step) const override {
    void* scratch = step.scratch();
    T* gradient = logit_gradient_.in(scratch);
    linear_.examples().run([&](const Chunk& chunk) {
      for (Index n = chunk.first_row; n < chunk.first_row + chunk.rows.count; ++n) {
        loss_backward(step, n * classes_, gradient + n * classes_);
      }
      bias_gradient_.add_rows(kernels_, gradient, chunk, scratch);
    });
    if (T* bias = step.gradient(1)) std::copy_n(bias_gradient_.finish(scratch), classes_, bias);
    linear_.backward(step, gradient);
  }

  [[nodiscard]] const T* class_weights(Operands<T> step) const {
    return step.targets() + batch_ * classes_;
  }

  [[nodiscard]] T loss_of(Operands<T> step, Index row) const {
    const T* logits = logits_.in(step.saved()) + row;
    const T* targets = step.targets() + row;
    switch (loss_) {
      case Loss::binary_cross_entropy:
        return kernels_.binary_cross_entropy(logits, targets, class_weights(step), classes_);
      case Loss::mse:
        return kernels_.squared_error(step.output() + row, targets, class_weights(step), classes_) /
               static_cast<T>(classes_);
      default: return kernels_.cross_entropy(logits, targets, classes_);
    }
  }

  void loss_backward(Operands<T> step, Index row, T* to) const {
    const T* logits = logits_.in(step.saved()) + row;
    const T* targets = step.targets() + row;
    const T share = 1 / static_cast<T>(batch_);
    const Rows one_row{1, classes_};
    if (loss_ == Loss::binary_cross_entropy) {
      kernels_.activate(Activation::sigmoid, logits, one_row, to);
      kernels_.weigh_errors(to, targets, class_weights(step), classes_, share, to);
    } else if (loss_ == Loss::mse) {
      const T* outputs = step.output() + row;
      kernels_.weigh_errors(outputs, targets, class_weights(step), classes_,
                            2 * share / static_cast<T>(classes_), to);
      kernels_.activate_backward(activation_, slope_needs_input(activation_) ? logits : outputs, to,
                                 one_row, to);
    } else {
      kernels_.cross_entropy_backward(logits, targets, classes_, share, to);
    }
  }

  const Kernels<T>& kernels_;
  Activation activation_;
  Loss loss_;
  Index batch_;
  Index classes_;
  Linear<T> linear_;
  Slot<T> logits_;
  Slot<T> logit_gradient_;
  ColumnTotals<double> bias_gradient_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<DenseHelper>(request, set);
}

HelperChoice make_output(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<OutputHelper>(request, set);
}

}  // namespace lamina::cpu
