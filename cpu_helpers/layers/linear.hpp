#pragma once

#include <memory>

#include "cpu_helpers/convolution/convolution_passes.hpp"
#include "cpu_helpers/matrix_product.hpp"

namespace lamina::cpu {

/// x * weight^T + bias, and the gradients of x and the weight.
///
/// Inference packs the weights once, as those of a 1x1 convolution. In training, a small batch
/// computes the transpose, weight * x^T. The examples then lie across the vector lanes, and the
/// weights, which are far larger, are read in place and never packed.
template <class T>
class Linear {
 public:
  Linear(const HelperRequest& request, const Kernels<T>& kernels, Requirements& needs);

  [[nodiscard]] const RowTasks& examples() const { return examples_; }

  void prepare(Operands<T> step) const;
  void forward(Operands<T> step, const Finish<T>& finish) const;
  void backward(Operands<T> step, const T* upstream) const;

 private:
  const Kernels<T>& kernels_;
  Index batch_;
  Index inputs_;
  Index outputs_;
  RowTasks examples_;
  bool has_weight_gradient_;
  bool is_transposed_;
  Slot<T> transposed_;
  MatrixProduct<T> forward_;
  MatrixProduct<T> weight_gradient_;
  MatrixProduct<T> input_gradient_;
  std::unique_ptr<Filter<T>> filter_;  ///< for inference
  Slot<T> packed_;
};

}  // namespace lamina::cpu
