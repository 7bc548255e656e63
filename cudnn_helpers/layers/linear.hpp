#pragma once

#include "cudnn_helpers/layers/conversion.hpp"

namespace lamina::cudnn {

/// A row-major matrix as a factor of a product, perhaps to be read transposed.
struct Factor {
  const void* values;
  int rows;
  int columns;
  cublasOperation_t operation = CUBLAS_OP_N;

  [[nodiscard]] Factor transposed() const { return {values, rows, columns, CUBLAS_OP_T}; }
  [[nodiscard]] int height() const { return operation == CUBLAS_OP_N ? rows : columns; }
  [[nodiscard]] int width() const { return operation == CUBLAS_OP_N ? columns : rows; }
};

/// x * weight^T and its gradients. All factors are in the storage of the helper's input.
template <class T>
class Linear {
 public:
  Linear(const HelperRequest& request, const Context& context, Requirements& needs)
      : dtype_(request.dtype),
        storage_(needs.input_storage),
        tf32_(context.uses_tf32(request.dtype)),
        trains_(request.parameter_gradients),
        batch_(narrow(request.batch)),
        inputs_(narrow(request.layer->input_shape().elements())),
        outputs_(narrow(request.layer->output_shape[0])),
        weights_(request, needs) {
    needs.backward_reads_input = trains_;
    needs.algorithm = tf32_ ? "cuBLAS, TF32" : "cuBLAS";
  }

  void forward(const LockedQueue& queue, Operands<T> step, void* result, Storage storage) const {
    weights_.convert(queue, step);
    multiply(queue, input(step), weight(step).transposed(), result, storage);
  }

  void backward(const LockedQueue& queue, Operands<T> step, const void* result_gradient) const {
    const Factor upstream{result_gradient, batch_, outputs_};
    if (trains_) {
      multiply(queue, upstream.transposed(), input(step), step.gradient(weight_name),
               Storage::full);
    }
    if (T* gradient = step.input_gradient()) {
      multiply(queue, upstream, weight(step), gradient, storage_);
    }
  }

 private:
  [[nodiscard]] Factor input(Operands<T> step) const { return {step.input(), batch_, inputs_}; }
  [[nodiscard]] Factor weight(Operands<T> step) const {
    return {weights_.in(step), outputs_, inputs_};
  }

  [[nodiscard]] cudaDataType_t type_of(Storage storage) const {
    if (storage == Storage::full) return dtype_ == DType::float64 ? CUDA_R_64F : CUDA_R_32F;
    return storage == Storage::bfloat16 ? CUDA_R_16BF : CUDA_R_16F;
  }
  [[nodiscard]] cublasComputeType_t arithmetic() const {
    if (dtype_ == DType::float64) return CUBLAS_COMPUTE_64F;
    return tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and computes result^T = b^T * a^T.
  void multiply(const LockedQueue& queue, const Factor& a, const Factor& b, void* result,
                Storage storage) const {
    check(cublasGemmEx(queue.cublas(), b.operation, a.operation, b.width(), a.height(), a.width(),
                       &one<T>, b.values, type_of(storage_), b.columns, a.values, type_of(storage_),
                       a.columns, &zero<T>, result, type_of(storage), b.width(), arithmetic(),
                       CUBLAS_GEMM_DEFAULT),
          "multiply matrices");
  }

  DType dtype_;
  Storage storage_;
  bool tf32_;
  bool trains_;
  int batch_;
  int inputs_;
  int outputs_;
  OperandWeights<T> weights_;
};

}  // namespace lamina::cudnn
