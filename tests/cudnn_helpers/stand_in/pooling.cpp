// cuDNN's pooling.

#include <cmath>
#include <limits>

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {
namespace {

class Pooling {
 public:
  Pooling(cudnnPoolingDescriptor_t pooling, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y)
      : x_(x), y_(y) {
    require_success(cudnnGetPooling2dDescriptor(pooling, &mode_, &nan_, &height_, &width_, &pad_h_,
                                                &pad_w_, &stride_h_, &stride_w_));
    require(pad_h_ >= 0 && pad_h_ < height_ && pad_w_ >= 0 && pad_w_ < width_,
            "a window could hold only padding");
    require(mode_ != CUDNN_POOLING_MAX || controls().allows_non_deterministic,
            "a non-deterministic pooling mode");
    Dimensions expected = x_;
    require_success(cudnnGetPooling2dForwardOutputDim(pooling, x, &expected.n, &expected.c,
                                                      &expected.h, &expected.w));
    require_alike({y_, expected});
  }

  /// Calls `visit(position in x, its share)` for the cells that make up one output.
  template <class Visit>
  void for_each_source(const Array& x, long output, const Visit& visit) const {
    const std::vector<long> cells = cells_of(output);
    if (is_max()) return visit(largest(x, cells), 1.0);
    const bool counts_padding = mode_ == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    const auto divisor = static_cast<double>(counts_padding ? height_ * width_ : cells.size());
    for (const long cell : cells) visit(cell, 1 / divisor);
  }

  [[nodiscard]] bool is_max() const {
    return mode_ == CUDNN_POOLING_MAX || mode_ == CUDNN_POOLING_MAX_DETERMINISTIC;
  }

 private:
  [[nodiscard]] std::vector<long> cells_of(long output) const {
    std::vector<long> cells;
    for (int tap = 0; tap < height_ * width_; ++tap) {
      const long row = output % y_.plane() / y_.w * stride_h_ - pad_h_ + tap / width_;
      const long column = output % y_.w * stride_w_ - pad_w_ + tap % width_;
      if (row < 0 || row >= x_.h || column < 0 || column >= x_.w) continue;
      cells.push_back(output / y_.plane() * x_.plane() + row * x_.w + column);
    }
    return cells;
  }

  // That the first of equal cells wins is an assumption, which a probe checks on a GPU.
  [[nodiscard]] long largest(const Array& x, const std::vector<long>& cells) const {
    long winner = cells.front();
    double best = -std::numeric_limits<double>::infinity();
    for (const long cell : cells) {
      if (std::isnan(x[cell]) && nan_ == CUDNN_PROPAGATE_NAN) return cell;
      if (x[cell] > best) best = x[winner = cell];
    }
    return winner;
  }

  Dimensions x_;
  Dimensions y_;
  cudnnPoolingMode_t mode_{};
  cudnnNanPropagation_t nan_{};
  int height_ = 0;
  int width_ = 0;
  int pad_h_ = 0;
  int pad_w_ = 0;
  int stride_h_ = 0;
  int stride_w_ = 0;
};

}  // namespace
}  // namespace stand_in

using namespace stand_in;
using Tensor = cudnnTensorDescriptor_t;

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor,
                                  const void* alpha, Tensor x_shape, const void* x_data,
                                  const void* beta, Tensor y_shape, void* y_data) {
  return enqueue(handle, [=] {
    const Pooling pooling(descriptor, x_shape, y_shape);
    const Array x(x_shape, x_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    for (long o = 0; o < y.count(); ++o) {
      pooling.for_each_source(x, o, [&](long i, double share) { y[o] += share * x[i]; });
    }
    y.store({&x});
  });
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor,
                                   const void* alpha, Tensor y_shape, const void* y_data,
                                   Tensor dy_shape, const void* dy_data, Tensor x_shape,
                                   const void* x_data, const void* beta, Tensor dx_shape,
                                   void* dx_data) {
  return enqueue(handle, [=] {
    const Pooling pooling(descriptor, x_shape, y_shape);
    const Array x(x_shape, x_data);
    const Array y(y_shape, y_data);
    const Array dy(dy_shape, dy_data);
    Array dx = Array::result(dx_shape, dx_data, alpha, beta);
    require_alike({x, dx});
    require_alike({y, dy});
    for (long o = 0; o < y.count(); ++o) {
      pooling.for_each_source(x, o, [&](long i, double share) {
        require(!pooling.is_max() || y[o] == x[i] || std::isnan(x[i]), "y is not the maximum of x");
        dx[i] += share * dy[o];
      });
    }
    dx.store({&x, &y, &dy});
  });
}
