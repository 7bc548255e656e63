// The dense and output layers.

#include <type_traits>

#include <lamina/layers/output.hpp>
#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {
namespace {

/// A row-major matrix as a factor of a product, perhaps to be read transposed.
template <class T>
struct Factor {
  const T* values;
  int rows;
  int columns;
  cublasOperation_t operation = CUBLAS_OP_N;

  [[nodiscard]] Factor transposed() const { return {values, rows, columns, CUBLAS_OP_T}; }
  [[nodiscard]] int height() const { return operation == CUBLAS_OP_N ? rows : columns; }
  [[nodiscard]] int width() const { return operation == CUBLAS_OP_N ? columns : rows; }
};

template <class T>
constexpr auto gemm() {
  if constexpr (std::is_same_v<T, float>) {
    return cublasSgemm;
  } else {
    return cublasDgemm;
  }
}

/// x * weight^T + bias, and its gradients.
template <class T>
class Linear {
 public:
  Linear(const HelperRequest& request, const Context& context, Requirements& needs)
      : tf32_(context.options.tf32 && request.dtype == DType::float32),
        batch_(narrow(request.batch)),
        inputs_(narrow(request.layer->input_shapes.front().elements())),
        outputs_(narrow(request.layer->output_shape[0])),
        bias_(request) {
    needs.backward_reads_input = true;
    needs.algorithm = tf32_ ? "cuBLAS, TF32" : "cuBLAS";
  }

  void forward(const Turn& turn, Operands<T> step, T* result) const {
    multiply(turn, input(step), weight(step).transposed(), result);
    bias_.add(turn, step, result);
  }

  void backward(const Turn& turn, Operands<T> step, const T* result_gradient) const {
    const Factor<T> upstream{result_gradient, batch_, outputs_};
    bias_.backward(turn, step, result_gradient);
    multiply(turn, upstream.transposed(), input(step), step.gradient(0));
    if (T* gradient = step.input_gradient()) multiply(turn, upstream, weight(step), gradient);
  }

 private:
  [[nodiscard]] Factor<T> input(Operands<T> step) const { return {step.input(), batch_, inputs_}; }
  [[nodiscard]] Factor<T> weight(Operands<T> step) const {
    return {step.parameter(0), outputs_, inputs_};
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and computes result^T = b^T * a^T.
  void multiply(const Turn& turn, const Factor<T>& a, const Factor<T>& b, T* result) const {
    check(
        cublasSetMathMode(turn.cublas(), tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        "set its precision");
    check(gemm<T>()(turn.cublas(), b.operation, a.operation, b.width(), a.height(), a.width(),
                    &one<T>, b.values, b.columns, a.values, a.columns, &zero<T>, result, b.width()),
          "multiply matrices");
  }

  bool tf32_;
  int batch_;
  int inputs_;
  int outputs_;
  Bias<T> bias_;
};

template <class T>
class DenseHelper final : public CardHelper<T> {
 public:
  DenseHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context),
        linear_(request, context, this->needs_),
        activation_(request, this->needs_) {}

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    linear_.forward(turn, step, activation_.input(step));
    activation_.forward(turn, step);
  }
  void backward(const Turn& turn, Operands<T> step) const override {
    linear_.backward(turn, step, activation_.backward(turn, step));
  }

  Linear<T> linear_;
  FinalActivation<T> activation_;
};

template <class T>
class OutputHelper final : public CardHelper<T> {
 public:
  OutputHelper(const HelperRequest& request, const Context& context)
      : CardHelper<T>(context),
        loss_(request.layer->settings<Output>().loss),
        batch_(request.batch),
        classes_(request.layer->output_shape[0]),
        linear_(request, context, this->needs_),
        activation_(request),
        logits_(this->needs_.saved_bytes, output_values(request)),
        logit_gradient_(this->needs_.backward_scratch_bytes, output_values(request)) {
    this->needs_.backward_reads_output = loss_ == Loss::mse;
  }

 private:
  void forward(const Turn& turn, Operands<T> step) const override {
    T* result = logits_.in(step.saved());
    linear_.forward(turn, step, result);
    activation_.forward(turn, result, step.output());
    if (step.targets() == nullptr) return;
    if (loss_ == Loss::negative_log_likelihood) {
      turn.launch(batch_, CrossEntropy<T>{logits(step), step.losses()});
    } else {
      turn.launch(batch_, SumTerms<T>{terms(step), step.losses()});
    }
  }

  void backward(const Turn& turn, Operands<T> step) const override {
    T* gradient = logit_gradient_.in(step.scratch());
    if (loss_ == Loss::negative_log_likelihood) {
      turn.launch(batch_, CrossEntropyBackward<T>{logits(step), gradient, batch_});
    } else {
      turn.launch(batch_ * classes_, SumTermsBackward<T>{terms(step), gradient});
    }
    // The cross-entropies start from the logits, and so have their activation built in.
    if (loss_ == Loss::mse && !activation_.is_identity()) {
      activation_.backward(turn, logits_.in(step.saved()), step.output(), gradient, gradient);
    }
    linear_.backward(turn, step, gradient);
  }

  [[nodiscard]] Logits<T> logits(Operands<T> step) const {
    return {logits_.in(step.saved()), step.targets(), classes_};
  }

  [[nodiscard]] Terms<T> terms(Operands<T> step) const {
    return {.is_squared_error = loss_ == Loss::mse,
            .values = loss_ == Loss::mse ? step.output() : logits_.in(step.saved()),
            .targets = step.targets(),
            .batch = batch_,
            .classes = classes_};
  }

  Loss loss_;
  Index batch_;
  Index classes_;
  Linear<T> linear_;
  ActivationFunction<T> activation_;
  Slot<T> logits_;
  Slot<T> logit_gradient_;
};

}  // namespace

HelperChoice make_dense(const HelperRequest& request, const Context& context) {
  return make_helper<DenseHelper>(request, context);
}

HelperChoice make_output(const HelperRequest& request, const Context& context) {
  return make_helper<OutputHelper>(request, context);
}

}  // namespace lamina::cudnn
