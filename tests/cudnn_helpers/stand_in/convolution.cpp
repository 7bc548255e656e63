// cuDNN's convolutions and biases. The ranking of algorithms sets the traps that the real one is
// known to: its first choices fail, need vast memory, round badly or do not repeat, and each comes
// with a math type that permits TF32.

#include <algorithm>
#include <cstring>
#include <span>

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {
namespace {

/// One algorithm of one pass.
struct Offer {
  int id;
  std::size_t workspace;
  bool is_deterministic = true;
  bool is_supported = true;
};

using Offers = std::span<const Offer>;

constexpr std::size_t vast = std::size_t{1} << 40;
constexpr Offer forward_offers[] = {
    {.id = CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, .workspace = 0, .is_supported = false},
    {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, vast},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, 3000},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1000},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0}};
constexpr Offer data_offers[] = {
    {.id = CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, .workspace = 0, .is_deterministic = false},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, vast},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, 5000}};
constexpr Offer filter_offers[] = {
    {.id = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, .workspace = 7000, .is_deterministic = false},
    {.id = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, .workspace = 0, .is_deterministic = false},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, 2000}};

/// Null if the algorithm cannot run.
const Offer* find_offer(Offers offers, int id) {
  if (controls().lacks_deterministic_backward_data && offers.data() == data_offers) {
    offers = offers.first(1);
  }
  const auto found = std::ranges::find(offers, id, &Offer::id);
  return found != offers.end() && found->is_supported ? &*found : nullptr;
}

/// The descriptors of one convolution, checked against each other.
class Problem {
 public:
  Problem(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
          cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y)
      : x_(x), w_(w), y_(y) {
    cudnnDataType_t compute_type{};
    require_success(cudnnGetConvolution2dDescriptor(convolution, &pad_h_, &pad_w_, &stride_h_,
                                                    &stride_w_, &dilation_h_, &dilation_w_, &mode_,
                                                    &compute_type));
    require(x_.type == w_.type && x_.type == y_.type && x_.type == compute_type,
            "a convolution mixes types");
    require_success(cudnnGetConvolutionGroupCount(convolution, &groups_));
    require(x_.c == w_.c * groups_, "the filter's channels times the groups are not the input's");
    require(w_.n % groups_ == 0, "the groups do not divide the filters");
    Dimensions expected = y_;
    require_success(cudnnGetConvolution2dForwardOutputDim(convolution, x, w, &expected.n,
                                                          &expected.c, &expected.h, &expected.w));
    require_alike({y_, expected});
    require_success(cudnnGetConvolutionMathType(convolution, &math_));
  }

  template <class Result>
  cudnnStatus_t rank(Offers offers, long& searches, int room, int* count, Result* results) const {
    ++searches;
    *count = std::min(room, static_cast<int>(offers.size()));
    for (const Offer& offer : offers.first(*count)) {
      Result& result = *results++ = {};
      result.algo = static_cast<decltype(result.algo)>(offer.id);
      result.status = offer.is_supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
      result.memory = 0;  // right only for the math type below
      result.determinism = offer.is_deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC;
      result.mathType = CUDNN_TENSOR_OP_MATH;
    }
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t workspace(Offers offers, int id, std::size_t* bytes) const {
    const Offer* offer = find_offer(offers, id);
    if (offer == nullptr) return CUDNN_STATUS_NOT_SUPPORTED;
    *bytes = workspace_of(*offer);
    return CUDNN_STATUS_SUCCESS;
  }

  /// Checks the algorithm, leaves garbage in its workspace and rounds the two factors.
  void prepare(Offers offers, int id, void* workspace, std::size_t bytes, Array& first,
               Array& second, const Array& result) const {
    const Offer* offer = find_offer(offers, id);
    require(offer != nullptr, "an algorithm that is not supported");
    require(offer->is_deterministic || controls().allows_non_deterministic,
            "a non-deterministic algorithm");
    require(bytes >= workspace_of(*offer), "the workspace is too small");
    if (bytes > 0) {
      for (const Array* operand : std::initializer_list<const Array*>{&first, &second, &result}) {
        require_apart(workspace, bytes, operand->address(), operand->bytes());
      }
      std::memset(resolve(workspace, bytes, 16), 0xff, bytes);
    }
    if (x_.is_double() || math_ == CUDNN_FMA_MATH) return;
    first.round_all_to_tf32();
    second.round_all_to_tf32();
  }

  /// Calls `visit(position in x, in w, in y)` for every product of the convolution.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    for (long image = 0; image < x_.n; ++image) {
      for (long weight = 0; weight < w_.count(); ++weight) {
        const long filter = weight / w_.plane() / w_.c;
        const long group = filter / (w_.n / groups_);
        const long x_plane = image * x_.c + group * w_.c + w_.channel_of(weight);
        const long y_plane = image * y_.c + filter;
        sweep(weight, x_plane * x_.plane(), y_plane * y_.plane(), visit);
      }
    }
  }

 private:
  /// It grows with the batch and the groups, so a size that was asked for another shape does not
  /// do.
  [[nodiscard]] std::size_t workspace_of(const Offer& offer) const {
    return offer.workspace * (x_.n + groups_ - 1) + controls().extra_workspace;
  }

  /// One weight across one plane.
  template <class Visit>
  void sweep(long weight, long x_start, long y_start, const Visit& visit) const {
    long tap = weight % w_.plane();
    if (mode_ == CUDNN_CONVOLUTION) tap = w_.plane() - 1 - tap;
    const long shift_h = tap / w_.w * dilation_h_ - pad_h_;
    const long shift_w = tap % w_.w * dilation_w_ - pad_w_;
    long first = 0;
    long end = y_.w;
    while (first < end && first * stride_w_ + shift_w < 0) ++first;
    while (first < end && (end - 1) * stride_w_ + shift_w >= x_.w) --end;
    for (long p = 0; p < y_.h; ++p) {
      const long row = p * stride_h_ + shift_h;
      if (row < 0 || row >= x_.h) continue;
      for (long q = first; q < end; ++q) {
        visit(x_start + row * x_.w + q * stride_w_ + shift_w, weight, y_start + p * y_.w + q);
      }
    }
  }

  Dimensions x_;
  Dimensions w_;
  Dimensions y_;
  int groups_ = 0;
  int pad_h_ = 0;
  int pad_w_ = 0;
  int stride_h_ = 0;
  int stride_w_ = 0;
  int dilation_h_ = 0;
  int dilation_w_ = 0;
  cudnnConvolutionMode_t mode_{};
  cudnnMathType_t math_{};
};

/// A question about a convolution, which is answered at once.
class Query : public Problem {
 public:
  template <class... Descriptors>
  explicit Query(cudnnHandle_t handle, Descriptors... descriptors)
      : Problem(descriptors...), call_(handle) {
    forbid_during_capture("a search for an algorithm");
  }

 private:
  Call call_;
};

}  // namespace
}  // namespace stand_in

using namespace stand_in;
using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Operation = cudnnConvolutionDescriptor_t;

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, Tensor x, Filter w,
                                                     Operation operation, Tensor y, int room,
                                                     int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
  return Query(handle, x, w, operation, y)
      .rank(forward_offers, ledger().estimated_searches, room, count, results);
}

cudnnStatus_t cudnnFindConvolutionForwardAlgorithm(cudnnHandle_t handle, Tensor x, Filter w,
                                                   Operation operation, Tensor y, int room,
                                                   int* count,
                                                   cudnnConvolutionFwdAlgoPerf_t* results) {
  return Query(handle, x, w, operation, y)
      .rank(forward_offers, ledger().timed_searches, room, count, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, Tensor x, Filter w,
                                                      Operation operation, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return Query(handle, x, w, operation, y).workspace(forward_offers, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x_shape,
                                      const void* x_data, Filter w_shape, const void* w_data,
                                      Operation operation, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta,
                                      Tensor y_shape, void* y_data) {
  return enqueue(handle, [=] {
    const Problem problem(x_shape, w_shape, operation, y_shape);
    Array x(x_shape, x_data);
    Array w(w_shape, w_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    problem.prepare(forward_offers, algorithm, workspace, bytes, x, w, y);
    problem.for_each_product([&](long i, long k, long o) { y[o] += x[i] * w[k]; });
    y.store({&x, &w});
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, Filter w, Tensor dy, Operation operation, Tensor dx, int room, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return Query(handle, dx, w, operation, dy)
      .rank(data_offers, ledger().estimated_searches, room, count, results);
}

cudnnStatus_t cudnnFindConvolutionBackwardDataAlgorithm(
    cudnnHandle_t handle, Filter w, Tensor dy, Operation operation, Tensor dx, int room, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return Query(handle, dx, w, operation, dy)
      .rank(data_offers, ledger().timed_searches, room, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, Filter w,
                                                           Tensor dy, Operation operation,
                                                           Tensor dx,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return Query(handle, dx, w, operation, dy).workspace(data_offers, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w_shape,
                                           const void* w_data, Tensor dy_shape, const void* dy_data,
                                           Operation operation,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta, Tensor dx_shape,
                                           void* dx_data) {
  return enqueue(handle, [=] {
    const Problem problem(dx_shape, w_shape, operation, dy_shape);
    Array w(w_shape, w_data);
    Array dy(dy_shape, dy_data);
    Array dx = Array::result(dx_shape, dx_data, alpha, beta);
    problem.prepare(data_offers, algorithm, workspace, bytes, w, dy, dx);
    problem.for_each_product([&](long i, long k, long o) { dx[i] += w[k] * dy[o]; });
    dx.store({&w, &dy});
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, Tensor x, Tensor dy, Operation operation, Filter dw, int room, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return Query(handle, x, dw, operation, dy)
      .rank(filter_offers, ledger().estimated_searches, room, count, results);
}

cudnnStatus_t cudnnFindConvolutionBackwardFilterAlgorithm(
    cudnnHandle_t handle, Tensor x, Tensor dy, Operation operation, Filter dw, int room, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return Query(handle, x, dw, operation, dy)
      .rank(filter_offers, ledger().timed_searches, room, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, Tensor x, Tensor dy, Operation operation, Filter dw,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return Query(handle, x, dw, operation, dy).workspace(filter_offers, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             Tensor x_shape, const void* x_data, Tensor dy_shape,
                                             const void* dy_data, Operation operation,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter dw_shape, void* dw_data) {
  return enqueue(handle, [=] {
    const Problem problem(x_shape, dw_shape, operation, dy_shape);
    Array x(x_shape, x_data);
    Array dy(dy_shape, dy_data);
    Array dw = Array::result(dw_shape, dw_data, alpha, beta);
    problem.prepare(filter_offers, algorithm, workspace, bytes, x, dy, dw);
    problem.for_each_product([&](long i, long k, long o) { dw[k] += x[i] * dy[o]; });
    dw.store({&x, &dy});
  });
}

cudnnStatus_t cudnnAddTensor(cudnnHandle_t handle, const void* alpha, Tensor bias_shape,
                             const void* bias_data, const void* beta, Tensor y_shape,
                             void* y_data) {
  return enqueue(handle, [=] {
    const Array bias(bias_shape, bias_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    require_per_channel(bias, y);
    for (long i = 0; i < y.count(); ++i) y[i] += bias[y.channel_of(i)];
    y.store({&bias});
  });
}

cudnnStatus_t cudnnConvolutionBackwardBias(cudnnHandle_t handle, const void* alpha, Tensor dy_shape,
                                           const void* dy_data, const void* beta, Tensor db_shape,
                                           void* db_data) {
  return enqueue(handle, [=] {
    const Array dy(dy_shape, dy_data);
    Array db = Array::result(db_shape, db_data, alpha, beta);
    require_per_channel(db, dy);
    for (long i = 0; i < dy.count(); ++i) db[dy.channel_of(i)] += dy[i];
    db.store({&dy});
  });
}
