// The dense and output layers.

#include "cpu_helpers/column_totals.hpp"
#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/matrix_product.hpp"

namespace lamina::cpu {
namespace {

/// activation(x * weight^T + bias), and its gradients.
///
/// Forward computes the transpose, weight * x^T. The examples then lie across the vector lanes, and
/// the weights, which are usually far larger than the batch, are read in place and never packed.
template <class T>
class Linear {
 public:
  Linear(const HelperRequest& request, const Kernels<T>& kernels, Activation activation,
         Requirements& needs)
      : kernels_(kernels),
        activation_(activation),
        batch_(request.batch),
        inputs_(request.layer->input_shape().elements()),
        outputs_(request.layer->output_shape[0]),
        examples_(batch_, outputs_, request.threads),
        transposed_(needs.forward_scratch_bytes, outputs_ * batch_),
        forward_(kernels,
                 {.rows = outputs_, .columns = batch_, .depth = inputs_, .b_transposed = true},
                 request.threads, needs.forward_scratch_bytes),
        epilogue_(kernels, activation, examples_, needs.backward_scratch_bytes),
        weight_gradient_(
            kernels, {.rows = outputs_, .columns = inputs_, .depth = batch_, .a_transposed = true},
            request.threads, needs.backward_scratch_bytes),
        input_gradient_(kernels, {.rows = batch_, .columns = inputs_, .depth = outputs_},
                        request.threads, needs.backward_scratch_bytes) {
    needs.backward_reads_input = true;
  }

  [[nodiscard]] const RowTasks& examples() const { return examples_; }

  void forward(Operands<T> step, T* result) const {
    T* transposed = transposed_.in(step.scratch());
    forward_.run(step.parameter(0), step.input(), transposed, step.scratch());
    examples_.run([&](const Chunk& chunk) {
      T* rows = result + chunk.offset();
      kernels_.transpose(transposed + chunk.first_row, {outputs_, chunk.rows.count, batch_}, rows,
                         outputs_);
      if (const T* bias = step.parameter(1)) {
        for (Index r = 0; r < chunk.rows.count; ++r) {
          kernels_.add(bias, outputs_, rows + r * outputs_);
        }
      }
      kernels_.activate(activation_, rows, chunk.rows, rows);
    });
  }

  void backward(Operands<T> step, T* upstream) const {
    epilogue_.run(step.output(), upstream, step.gradient(1), step.scratch());
    weight_gradient_.run(upstream, step.input(), step.gradient(0), step.scratch());
    if (T* gradient = step.input_gradient()) {
      input_gradient_.run(upstream, step.parameter(0), gradient, step.scratch());
    }
  }

 private:
  const Kernels<T>& kernels_;
  Activation activation_;
  Index batch_;
  Index inputs_;
  Index outputs_;
  RowTasks examples_;
  Slot<T> transposed_;
  MatrixProduct<T> forward_;
  BiasActivationBackward<T> epilogue_;
  MatrixProduct<T> weight_gradient_;
  MatrixProduct<T> input_gradient_;
};

template <class T>
class DenseHelper final : public TypedHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const InstructionSet& set)
      : linear_(request, set.kernels<T>(), fuse_activation(request, this->needs_), this->needs_) {}

 private:
  void forward(Operands<T> step) const override { linear_.forward(step, step.output()); }
  void backward(Operands<T> step) const override { linear_.backward(step, step.output_gradient()); }

  Linear<T> linear_;
};

template <class T>
class OutputHelper final : public TypedHelper<T> {
 public:
  OutputHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        activation_(request.layer->activation),
        classes_(request.layer->output_shape[0]),
        linear_(request, kernels_, Activation::identity, this->needs_),
        logits_(this->needs_.saved_bytes, request.batch * classes_),
        logit_gradient_(this->needs_.backward_scratch_bytes, request.batch * classes_) {}

 private:
  void forward(Operands<T> step) const override {
    T* logits = logits_.in(step.saved());
    linear_.forward(step, logits);
    linear_.examples().run([&](const Chunk& chunk) {
      kernels_.activate(activation_, logits + chunk.offset(), chunk.rows,
                        step.output() + chunk.offset());
      if (step.targets() == nullptr) return;
      for (Index n = chunk.first_row; n < chunk.first_row + chunk.rows.count; ++n) {
        step.losses()[n] =
            kernels_.cross_entropy(logits + n * classes_, step.targets() + n * classes_, classes_);
      }
    });
  }

  void backward(Operands<T> step) const override {
    const T* logits = logits_.in(step.saved());
    T* gradient = logit_gradient_.in(step.scratch());
    const T share = 1 / static_cast<T>(linear_.examples().rows());
    linear_.examples().run([&](const Chunk& chunk) {
      for (Index n = chunk.first_row; n < chunk.first_row + chunk.rows.count; ++n) {
        const Index row = n * classes_;
        kernels_.cross_entropy_backward(logits + row, step.targets() + row, classes_, share,
                                        gradient + row);
      }
    });
    linear_.backward(step, gradient);
  }

  const Kernels<T>& kernels_;
  Activation activation_;
  Index classes_;
  Linear<T> linear_;
  Slot<T> logits_;
  Slot<T> logit_gradient_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<DenseHelper>(request, set);
}

HelperChoice make_output(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<OutputHelper>(request, set);
}

}  // namespace lamina::cpu
