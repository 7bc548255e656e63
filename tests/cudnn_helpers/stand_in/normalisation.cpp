// cuDNN's local response normalisation and batch normalisation.

#include <algorithm>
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

double values_per_channel(const Dimensions& x) { return static_cast<double>(x.n * x.plane()); }

/// For each channel, the mean of `term(position, channel)`.
template <class Term>
std::vector<double> channel_means(const Dimensions& x, const Term& term) {
  std::vector<double> means(x.c);
  for (long i = 0; i < x.count(); ++i) means[x.channel_of(i)] += term(i, x.channel_of(i));
  for (double& mean : means) mean /= values_per_channel(x);
  return means;
}

void check_batch_norm(cudnnBatchNormMode_t mode, const Dimensions& x, const Dimensions& y,
                      const Dimensions& channels, double epsilon) {
  require(mode == CUDNN_BATCHNORM_SPATIAL, "only the spatial mode");
  require(epsilon >= CUDNN_BN_MIN_EPSILON, "a negative epsilon");
  require_alike({x, y});
  require_per_channel(channels, x);
}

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
    for (long i = 0; i < x.count(); ++i) y[i] += x[i] / std::pow(scales[i], lrn.beta);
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

cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    Tensor x_shape, const void* x_data, Tensor y_shape, void* y_data, Tensor channels,
    const void* scale_data, const void* bias_data, const void* mean_data, const void* variance_data,
    double epsilon) {
  return enqueue(handle, [=] {
    const Array x(x_shape, x_data);
    const Array scale(channels, scale_data);
    const Array bias(channels, bias_data);
    const Array mean(channels, mean_data);
    const Array variance(channels, variance_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    check_batch_norm(mode, x, y, scale, epsilon);
    for (long i = 0; i < x.count(); ++i) {
      const long c = x.channel_of(i);
      y[i] += bias[c] + scale[c] * (x[i] - mean[c]) / std::sqrt(epsilon + variance[c]);
    }
    y.store({&x, &scale, &bias, &mean, &variance});
  });
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    Tensor x_shape, const void* x_data, Tensor y_shape, void* y_data, Tensor channels,
    const void* scale_data, const void* bias_data, double factor, void* running_mean_data,
    void* running_variance_data, double epsilon, void* saved_mean_data, void* saved_inverse_data) {
  return enqueue(handle, [=] {
    const Array x(x_shape, x_data);
    const Array scale(channels, scale_data);
    const Array bias(channels, bias_data);
    Array running_mean(channels, running_mean_data);
    Array running_variance(channels, running_variance_data);
    Array mean(channels, saved_mean_data);
    Array inverse(channels, saved_inverse_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    check_batch_norm(mode, x, y, scale, epsilon);
    const double m = values_per_channel(x);
    require(m > 1, "one value per channel has no variance");

    const auto means = channel_means(x, [&](long i, long) { return x[i]; });
    const auto variances =
        channel_means(x, [&](long i, long c) { return (x[i] - means[c]) * (x[i] - means[c]); });
    for (long c = 0; c < x.c; ++c) {
      mean[c] = means[c];
      inverse[c] = 1 / std::sqrt(variances[c] + epsilon);
      running_mean[c] += factor * (means[c] - running_mean[c]);
      running_variance[c] += factor * (variances[c] * m / (m - 1) - running_variance[c]);
    }
    for (long i = 0; i < x.count(); ++i) {
      const long c = x.channel_of(i);
      y[i] += bias[c] + scale[c] * (x[i] - mean[c]) * inverse[c];
    }
    running_mean.store({&x, &scale, &bias, &running_variance});
    running_variance.store({&x, &scale, &bias});
    mean.store({&x, &y, &inverse});
    inverse.store({&x, &y});
    y.store({&x, &scale, &bias});
  });
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* data_alpha, const void* data_beta,
    const void* parameter_alpha, const void* parameter_beta, Tensor x_shape, const void* x_data,
    Tensor dy_shape, const void* dy_data, Tensor dx_shape, void* dx_data, Tensor channels,
    const void* scale_data, void* dscale_data, void* dbias_data, double epsilon,
    const void* saved_mean_data, const void* saved_inverse_data) {
  return enqueue(handle, [=] {
    const Array x(x_shape, x_data);
    const Array dy(dy_shape, dy_data);
    const Array scale(channels, scale_data);
    const Array mean(channels, saved_mean_data);
    const Array inverse(channels, saved_inverse_data);
    Array dx = Array::result(dx_shape, dx_data, data_alpha, data_beta);
    Array dscale = Array::result(channels, dscale_data, parameter_alpha, parameter_beta);
    Array dbias = Array::result(channels, dbias_data, parameter_alpha, parameter_beta);
    check_batch_norm(mode, x, dy, scale, epsilon);
    require_alike({x, dx});

    const auto hat = [&](long i, long c) { return (x[i] - mean[c]) * inverse[c]; };
    const auto mean_dy = channel_means(x, [&](long i, long) { return dy[i]; });
    const auto mean_dy_hat = channel_means(x, [&](long i, long c) { return dy[i] * hat(i, c); });
    for (long i = 0; i < x.count(); ++i) {
      const long c = x.channel_of(i);
      dbias[c] += dy[i];
      dscale[c] += dy[i] * hat(i, c);
      dx[i] += scale[c] * inverse[c] * (dy[i] - mean_dy[c] - hat(i, c) * mean_dy_hat[c]);
    }
    dscale.store({&x, &dy, &scale, &dbias});
    dbias.store({&x, &dy, &scale});
    dx.store({&x, &dy, &scale, &mean, &inverse});
  });
}
