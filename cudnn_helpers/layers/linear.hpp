#pragma once

#include <type_traits>

#include "cudnn_helpers/layers/epilogue.hpp"

namespace lamina::cudnn {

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

  void forward(const LockedQueue& queue, Operands<T> step, T* result) const {
    multiply(queue, input(step), weight(step).transposed(), result);
    bias_.add(queue, step, result);
  }

  void backward(const LockedQueue& queue, Operands<T> step, const T* result_gradient) const {
    const Factor<T> upstream{result_gradient, batch_, outputs_};
    bias_.backward(queue, step, result_gradient);
    multiply(queue, upstream.transposed(), input(step), step.gradient(weight_name));
    if (T* gradient = step.input_gradient()) multiply(queue, upstream, weight(step), gradient);
  }

 private:
  [[nodiscard]] Factor<T> input(Operands<T> step) const { return {step.input(), batch_, inputs_}; }
  [[nodiscard]] Factor<T> weight(Operands<T> step) const {
    return {step.parameter(weight_name), outputs_, inputs_};
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and computes result^T = b^T * a^T.
  void multiply(const LockedQueue& queue, const Factor<T>& a, const Factor<T>& b, T* result) const {
    check(
        cublasSetMathMode(queue.cublas(), tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
        "set its precision");
    check(gemm<T>()(queue.cublas(), b.operation, a.operation, b.width(), a.height(), a.width(),
                    &one<T>, b.values, b.columns, a.values, a.columns, &zero<T>, result, b.width()),
          "multiply matrices");
  }

  bool tf32_;
  int batch_;
  int inputs_;
  int outputs_;
  Bias<T> bias_;
};

}  // namespace lamina::cudnn
