// cuBLAS.

#include <cublas_v2.h>

#include <type_traits>

#include "tests/cudnn_helpers/stand_in/streams.hpp"

namespace stand_in {
namespace {

Handle& handle_of(cublasHandle_t handle) { return *reinterpret_cast<Handle*>(handle); }

/// A column-major matrix on the GPU, with `rows` and `columns` counted after `operation`.
template <class T>
class Matrix {
 public:
  Matrix(const T* address, cublasOperation_t operation, long rows, long columns, long leading)
      : address_(address), is_transposed_(operation != CUBLAS_OP_N), leading_(leading) {
    require(rows > 0 && columns > 0, "an empty matrix");
    require(leading >= (is_transposed_ ? columns : rows), "a leading dimension is too small");
    extent_ = position(rows - 1, columns - 1) + 1;
    values_ = resolve_array(address, extent_);
  }

  T& operator()(long row, long column) const { return values_[position(row, column)]; }

  void require_apart_from(const Matrix& other) const {
    require_apart(address_, extent_ * sizeof(T), other.address_, other.extent_ * sizeof(T));
  }

 private:
  [[nodiscard]] long position(long row, long column) const {
    return is_transposed_ ? column + row * leading_ : row + column * leading_;
  }

  const T* address_;
  bool is_transposed_;
  long leading_;
  long extent_ = 0;
  T* values_ = nullptr;
};

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation,
                    cublasOperation_t b_operation, int m, int n, int k, const T* alpha,
                    const T* a_address, int lda, const T* b_address, int ldb, const T* beta,
                    T* c_address, int ldc) {
  if (!handle_of(handle).has_workspace) forbid_during_capture("cuBLAS with no workspace");
  const bool adds = adds_to_result(alpha, beta, std::is_same_v<T, double>);
  const bool tf32 = handle_of(handle).allows_tf32 && std::is_same_v<T, float>;
  submit(handle, [=] {
    const Matrix<T> a(a_address, a_operation, m, k, lda);
    const Matrix<T> b(b_address, b_operation, k, n, ldb);
    const Matrix<T> c(c_address, CUBLAS_OP_N, m, n, ldc);
    c.require_apart_from(a);
    c.require_apart_from(b);
    const auto operand = [&](double value) { return tf32 ? round_to_tf32(value) : value; };
    for (int column = 0; column < n; ++column) {
      for (int row = 0; row < m; ++row) {
        double sum = adds ? c(row, column) : 0;
        for (int i = 0; i < k; ++i) sum += operand(a(row, i)) * operand(b(i, column));
        c(row, column) = static_cast<T>(sum);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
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
  stand_in::handle_of(handle).allows_tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  *version = 0;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an error of the stand-in"; }

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const float* alpha,
                           const float* a, int lda, const float* b, int ldb, const float* beta,
                           float* c, int ldc) {
  return stand_in::gemm(handle, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const double* alpha,
                           const double* a, int lda, const double* b, int ldb, const double* beta,
                           double* c, int ldc) {
  return stand_in::gemm(handle, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
