#pragma once

// Products of row-major matrices, on cuBLAS.

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// A matrix as a factor of a product, perhaps to be read transposed.
struct Factor {
  const void* values;
  int rows;
  int columns;
  /// In a batch of products, the values from one matrix to the next.
  Index stride = 0;
  cublasOperation_t operation = CUBLAS_OP_N;

  [[nodiscard]] Factor transposed() const { return {values, rows, columns, stride, CUBLAS_OP_T}; }
  [[nodiscard]] int height() const { return operation == CUBLAS_OP_N ? rows : columns; }
  [[nodiscard]] int width() const { return operation == CUBLAS_OP_N ? columns : rows; }
};

/// Where a product goes.
struct Product {
  void* values;
  Storage storage;
  Index stride = 0;
  /// If not, it overwrites them.
  bool adds = false;
};

/// Multiplies factors that are in the context's storage.
class Multiplier {
 public:
  Multiplier(const Context& context, DType dtype);

  [[nodiscard]] Storage storage() const { return storage_; }
  /// For `lamina summary`.
  [[nodiscard]] std::string_view name() const { return tf32_ ? "cuBLAS, TF32" : "cuBLAS"; }

  /// With a `count` above 1, it multiplies that many pairs of matrices.
  void operator()(const LockedQueue& queue, const Factor& a, const Factor& b, const Product& result,
                  int count = 1) const;

 private:
  [[nodiscard]] cudaDataType_t type_of(Storage storage) const;
  [[nodiscard]] cublasComputeType_t arithmetic() const;
  [[nodiscard]] const void* scalar(bool is_one) const;

  DType dtype_;
  Storage storage_;
  bool tf32_;
};

}  // namespace lamina::cudnn
