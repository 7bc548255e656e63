// cuDNN's local response normalisation.

#include <cmath>

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {
namespace {

/// y = x * (k + alpha / n * the sum of the squares in the window)^-beta
struct Lrn {
  explicit Lrn(cudnnLRNDescriptor_t descriptor) {
    require_success(cudnnGetLRNDescriptor(descriptor, &n, &alpha, &beta, &k));
    require(n % 2 == 1, "the gradient of an even window is not documented");
  }

  template <class Visit>
  void for_window(const Dimensions& x, long position, const Visit& visit) const {
    const long reach = n / 2;
    for (long offset = -reach; offset <= reach; ++offset) {
      const long channel = x.channel_of(position) + offset;
      if (channel >= 0 && channel < x.c) visit(position + offset * x.plane());
    }
  }

  [[nodiscard]] std::vector<double> scales(const Array& x) const {
    std::vector<double> result(x.count(), k);
    for (long i = 0; i < x.count(); ++i) {
      for_window(x, i, [&](long j) { result[i] += alpha / n * x[j] * x[j]; });
    }
    return result;
  }

  unsigned n = 0;
  double alpha = 0;
  double beta = 0;
  double k = 0;
};

}  // namespace
}  // namespace stand_in

using namespace stand_in;
using Tensor = cudnnTensorDescriptor_t;

cudnnStatus_t cudnnLRNCrossChannelForward(cudnnHandle_t handle, cudnnLRNDescriptor_t descriptor,
                                          cudnnLRNMode_t /*mode*/, const void* alpha,
                                          Tensor x_shape, const void* x_data, const void* beta,
                                          Tensor y_shape, void* y_data) {
  return enqueue(handle, [=] {
    const Lrn lrn(descriptor);
    const Array x(x_shape, x_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    require_alike({x, y});
    const std::vector<double> scales = lrn.scales(x);
    for (long i = 0; i < x.count(); ++i) {
      y[i] += factor_of(PlantedFault::lrn) * x[i] / std::pow(scales[i], lrn.beta);
    }
    y.store({&x});
  });
}

cudnnStatus_t cudnnLRNCrossChannelBackward(cudnnHandle_t handle, cudnnLRNDescriptor_t descriptor,
                                           cudnnLRNMode_t /*mode*/, const void* alpha,
                                           Tensor y_shape, const void* y_data, Tensor dy_shape,
                                           const void* dy_data, Tensor x_shape, const void* x_data,
                                           const void* beta, Tensor dx_shape, void* dx_data) {
  return enqueue(handle, [=] {
    const Lrn lrn(descriptor);
    const Array y(y_shape, y_data);
    const Array dy(dy_shape, dy_data);
    const Array x(x_shape, x_data);
    Array dx = Array::result(dx_shape, dx_data, alpha, beta);
    require_alike({x, y, dy, dx});
    const std::vector<double> scales = lrn.scales(x);
    for (long i = 0; i < x.count(); ++i) {
      double ratios = 0;
      lrn.for_window(x, i, [&](long j) { ratios += dy[j] * y[j] / scales[j]; });
      dx[i] +=
          dy[i] / std::pow(scales[i], lrn.beta) - 2 * lrn.alpha / lrn.n * lrn.beta * x[i] * ratios;
    }
    dx.store({&x, &y, &dy});
  });
}
