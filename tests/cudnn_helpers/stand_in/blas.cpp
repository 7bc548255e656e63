// cuBLAS.

#include <cublas_v2.h>

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {
namespace {

Handle& handle_of(cublasHandle_t handle) { return *reinterpret_cast<Handle*>(handle); }

cudnnDataType_t element_type(cudaDataType type) {
  switch (type) {
    case CUDA_R_64F: return CUDNN_DATA_DOUBLE;
    case CUDA_R_32F: return CUDNN_DATA_FLOAT;
    case CUDA_R_16BF: return CUDNN_DATA_BFLOAT16;
    case CUDA_R_16F: return CUDNN_DATA_HALF;
    default: refuse("a type that is not floating");
  }
}

/// A packed column-major matrix on the GPU, with `rows` and `columns` counted after `operation`.
class Matrix : public Array {
 public:
  Matrix(const void* address, cudaDataType element, cublasOperation_t operation, int rows,
         int columns, int leading)
      : Array(Dimensions(element_type(element), long{rows} * columns), address),
        is_transposed_(operation != CUBLAS_OP_N),
        leading_(leading) {
    require(leading == (is_transposed_ ? columns : rows), "a leading dimension is wrong");
  }

  double& operator()(long row, long column) {
    return (*this)[is_transposed_ ? column + row * leading_ : row + column * leading_];
  }

 private:
  bool is_transposed_;
  long leading_;
};

const void* values_on(const void* first, cudaDataType type, long long count) {
  return static_cast<const char*>(first) + count * size_of(element_type(type));
}

}  // namespace
}  // namespace stand_in

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = reinterpret_cast<cublasHandle_t>(new stand_in::Handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete &stand_in::handle_of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  stand_in::handle_of(handle).stream = stream;
  stand_in::handle_of(handle).has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  (void)stand_in::resolve(workspace, bytes, 256);
  stand_in::handle_of(handle).has_workspace = true;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  stand_in::handle_of(handle).adds_in_full =
      mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  *version = 0;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an error of the stand-in"; }

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* a_values, cudaDataType a_type, int lda, long long a_stride,
    const void* b_values, cudaDataType b_type, int ldb, long long b_stride, const void* beta,
    void* c_values, cudaDataType c_type, int ldc, long long c_stride, int count,
    cublasComputeType_t arithmetic, cublasGemmAlgo_t /*algorithm*/) {
  using namespace stand_in;
  if (!handle_of(handle).has_workspace) forbid_during_capture("cuBLAS with no workspace");
  const bool is_double = arithmetic == CUBLAS_COMPUTE_64F;
  require(a_type == b_type && is_double == (a_type == CUDA_R_64F) &&
              (c_type == a_type || (c_type == CUDA_R_32F && !is_double)),
          "a product mixes types");
  require(handle_of(handle).adds_in_full, "cuBLAS may add half values in their own type");
  require(count == 1 || (count > 1 && c_stride >= long{m} * n), "the results of a batch overlap");
  const bool adds = adds_to_result(alpha, beta, is_double);
  submit(handle, [=] {
    for (int item = 0; item < count; ++item) {
      Matrix a(values_on(a_values, a_type, item * a_stride), a_type, transa, m, k, lda);
      Matrix b(values_on(b_values, b_type, item * b_stride), b_type, transb, k, n, ldb);
      Matrix c(values_on(c_values, c_type, item * c_stride), c_type, CUBLAS_OP_N, m, n, ldc);
      if (arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32) {
        a.round_all_to_tf32();
        b.round_all_to_tf32();
      }
      for (long place = 0; place < c.count(); ++place) {
        double sum = adds ? c[place] : 0;
        for (int i = 0; i < k; ++i) sum += a(place % m, i) * b(i, place / m);
        c[place] = factor_of(PlantedFault::gemm) * sum;
      }
      c.store({&a, &b});
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* a_values, cudaDataType a_type, int lda,
                            const void* b_values, cudaDataType b_type, int ldb, const void* beta,
                            void* c_values, cudaDataType c_type, int ldc,
                            cublasComputeType_t arithmetic, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a_values, a_type, lda,
                                    0, b_values, b_type, ldb, 0, beta, c_values, c_type, ldc, 0, 1,
                                    arithmetic, algorithm);
}
