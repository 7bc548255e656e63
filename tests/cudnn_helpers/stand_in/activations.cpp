// cuDNN's activations and softmax. Both backward passes may write over dy, and an activation over
// x.

#include <algorithm>
#include <cmath>

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {
namespace {

class Function {
 public:
  explicit Function(cudnnActivationDescriptor_t descriptor) {
    require_success(cudnnGetActivationDescriptor(descriptor, &mode_, &nan_, &coefficient_));
  }

  [[nodiscard]] double value(double x) const {
    if (std::isnan(x) && nan_ == CUDNN_PROPAGATE_NAN) return x;
    switch (mode_) {
      case CUDNN_ACTIVATION_RELU: return std::fmax(x, 0);
      case CUDNN_ACTIVATION_ELU: return x > 0 ? x : coefficient_ * (std::exp(x) - 1);
      case CUDNN_ACTIVATION_TANH: return std::tanh(x);
      case CUDNN_ACTIVATION_SIGMOID: return (1 + std::tanh(x / 2)) / 2;
      default: refuse("an activation that it lacks, or the identity, which cuDNN refuses here");
    }
  }

  /// cuDNN may read x or y, so a wrong one of either must spoil some result.
  [[nodiscard]] double slope(double x, double y) const {
    switch (mode_) {
      case CUDNN_ACTIVATION_RELU: return x > 0 && y > 0 ? 1 : 0;
      case CUDNN_ACTIVATION_ELU: return x > 0 ? 1 : std::fmin(y, 0) + coefficient_;
      case CUDNN_ACTIVATION_TANH: return (1 - y) * (1 + y);
      default: return y - y * y;
    }
  }

 private:
  cudnnActivationMode_t mode_{};
  cudnnNanPropagation_t nan_{};
  double coefficient_ = 0;
};

/// Calls `visit(positions)` for each set of values that one softmax spans.
template <class Visit>
void for_each_group(const Dimensions& tensor, cudnnSoftmaxAlgorithm_t algorithm,
                    cudnnSoftmaxMode_t mode, const Visit& visit) {
  require(algorithm == CUDNN_SOFTMAX_ACCURATE, "only the softmax that cannot overflow");
  const long example = tensor.c * tensor.plane();
  const long step = mode == CUDNN_SOFTMAX_MODE_CHANNEL ? tensor.plane() : 1;
  for (long group = 0; group < tensor.n * step; ++group) {
    std::vector<long> positions;
    for (long i = group % step; i < example; i += step) {
      positions.push_back(group / step * example + i);
    }
    visit(positions);
  }
}

void require_same_or_apart(const Array& result, const Array& operand) {
  if (result.address() == operand.address()) return;
  require_apart(result.address(), result.bytes(), operand.address(), operand.bytes());
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;
using Tensor = cudnnTensorDescriptor_t;

cudnnStatus_t cudnnActivationForward(cudnnHandle_t handle, cudnnActivationDescriptor_t descriptor,
                                     const void* alpha, Tensor x_shape, const void* x_data,
                                     const void* beta, Tensor y_shape, void* y_data) {
  return enqueue(handle, [=] {
    const Function function(descriptor);
    const Array x(x_shape, x_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    require_alike({x, y});
    for (long i = 0; i < x.count(); ++i) y[i] += function.value(x[i]);
    require_same_or_apart(y, x);
    y.store({});
  });
}

cudnnStatus_t cudnnActivationBackward(cudnnHandle_t handle, cudnnActivationDescriptor_t descriptor,
                                      const void* alpha, Tensor y_shape, const void* y_data,
                                      Tensor dy_shape, const void* dy_data, Tensor x_shape,
                                      const void* x_data, const void* beta, Tensor dx_shape,
                                      void* dx_data) {
  return enqueue(handle, [=] {
    const Function function(descriptor);
    const Array x(x_shape, x_data);
    const Array y(y_shape, y_data);
    const Array dy(dy_shape, dy_data);
    Array dx = Array::result(dx_shape, dx_data, alpha, beta);
    require_alike({x, y, dy, dx});
    require_same_or_apart(dx, dy);
    for (long i = 0; i < x.count(); ++i) dx[i] += function.slope(x[i], y[i]) * dy[i];
    dx.store({&x, &y});
  });
}

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                  cudnnSoftmaxMode_t mode, const void* alpha, Tensor x_shape,
                                  const void* x_data, const void* beta, Tensor y_shape,
                                  void* y_data) {
  return enqueue(handle, [=] {
    const Array x(x_shape, x_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    require_alike({x, y});
    for_each_group(x, algorithm, mode, [&](const std::vector<long>& group) {
      const double shift = x[std::ranges::max(group, {}, [&](long i) { return x[i]; })];
      double total = 0;
      for (const long i : group) total += std::exp(x[i] - shift);
      for (const long i : group) y[i] += std::exp(x[i] - shift) / total;
    });
    y.store({&x});
  });
}

cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                   cudnnSoftmaxMode_t mode, const void* alpha, Tensor y_shape,
                                   const void* y_data, Tensor dy_shape, const void* dy_data,
                                   const void* beta, Tensor dx_shape, void* dx_data) {
  return enqueue(handle, [=] {
    const Array y(y_shape, y_data);
    const Array dy(dy_shape, dy_data);
    Array dx = Array::result(dx_shape, dx_data, alpha, beta);
    require_alike({y, dy, dx});
    require_same_or_apart(dx, dy);
    for_each_group(y, algorithm, mode, [&](const std::vector<long>& group) {
      double dot = 0;
      for (const long i : group) dot += y[i] * dy[i];
      for (const long i : group) dx[i] += y[i] * (dy[i] - dot);
    });
    dx.store({&y});
  });
}
