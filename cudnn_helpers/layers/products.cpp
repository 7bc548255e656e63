#include "cudnn_helpers/layers/products.hpp"

namespace lamina::cudnn {

Multiplier::Multiplier(const Context& context, DType dtype)
    : dtype_(dtype), storage_(context.storage_of(dtype)), tf32_(context.uses_tf32(dtype)) {}

// cuBLAS is column-major, so it sees each matrix transposed, and computes result^T = b^T * a^T.
void Multiplier::operator()(const LockedQueue& queue, const Factor& a, const Factor& b,
                            const Product& result, int count) const {
  const cudaDataType_t type = type_of(storage_);
  if (count == 1) {
    return check(
        cublasGemmEx(queue.cublas(), b.operation, a.operation, b.width(), a.height(), a.width(),
                     scalar(true), b.values, type, b.columns, a.values, type, a.columns,
                     scalar(result.adds), result.values, type_of(result.storage), b.width(),
                     arithmetic(), CUBLAS_GEMM_DEFAULT),
        "multiply matrices");
  }
  check(cublasGemmStridedBatchedEx(queue.cublas(), b.operation, a.operation, b.width(), a.height(),
                                   a.width(), scalar(true), b.values, type, b.columns, b.stride,
                                   a.values, type, a.columns, a.stride, scalar(result.adds),
                                   result.values, type_of(result.storage), b.width(), result.stride,
                                   count, arithmetic(), CUBLAS_GEMM_DEFAULT),
        "multiply a batch of matrices");
}

cudaDataType_t Multiplier::type_of(Storage storage) const {
  if (storage == Storage::full) return dtype_ == DType::float64 ? CUDA_R_64F : CUDA_R_32F;
  return storage == Storage::bfloat16 ? CUDA_R_16BF : CUDA_R_16F;
}

cublasComputeType_t Multiplier::arithmetic() const {
  if (dtype_ == DType::float64) return CUBLAS_COMPUTE_64F;
  return tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

const void* Multiplier::scalar(bool is_one) const {
  return with_float_type(dtype_,
                         [&]<class T>() -> const void* { return is_one ? &one<T> : &zero<T>; });
}

}  // namespace lamina::cudnn
