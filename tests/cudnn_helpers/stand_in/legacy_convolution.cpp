// cuDNN's legacy convolutions. The ranking of algorithms sets the traps that the real one is
// known to: its first choices fail, need vast memory, round badly or do not repeat, and each comes
// with a math type of its own.

#include <algorithm>
#include <span>

#include "tests/cudnn_helpers/stand_in/correlation.hpp"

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
class Problem : public Correlation {
 public:
  Problem(cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter,
          cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t output)
      : Correlation{Dimensions(input), Dimensions(filter), Dimensions(output)} {
    cudnnDataType_t compute_type{};
    cudnnConvolutionMode_t mode{};
    require_success(cudnnGetConvolution2dDescriptor(convolution, &rows.before, &columns.before,
                                                    &rows.stride, &columns.stride, &rows.dilation,
                                                    &columns.dilation, &mode, &compute_type));
    rows.after = rows.before;
    columns.after = columns.before;
    require(mode == CUDNN_CROSS_CORRELATION, "a convolution that flips its kernel");
    require(x.type == compute_type, "a convolution mixes types");
    int group_count = 0;
    require_success(cudnnGetConvolutionGroupCount(convolution, &group_count));
    require(x.c == w.c * group_count, "the filter's channels times the groups are not the input's");
    check();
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

  /// Checks the algorithm, and leaves garbage in its workspace.
  void prepare(Offers offers, int id, void* workspace, std::size_t bytes, const Array& first,
               const Array& second, const Array& result) const {
    const Offer* offer = find_offer(offers, id);
    require(offer != nullptr, "an algorithm that is not supported");
    require(offer->is_deterministic || controls().allows_non_deterministic,
            "a non-deterministic algorithm");
    require(bytes >= workspace_of(*offer), "the workspace is too small");
    use_workspace(workspace, bytes, {&first, &second, &result});
  }

 private:
  /// It grows with the batch and the groups, so a size that was asked for another shape does not
  /// do.
  [[nodiscard]] std::size_t workspace_of(const Offer& offer) const {
    return offer.workspace * (x.n + groups() - 1) + controls().extra_workspace;
  }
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
  LibraryCall call_;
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
    const Array x(x_shape, x_data);
    const Array w(w_shape, w_data);
    Array y = Array::result(y_shape, y_data, alpha, beta);
    problem.prepare(forward_offers, algorithm, workspace, bytes, x, w, y);
    const double factor = problem.forward_factor();
    problem.for_each_product([&](long i, long k, long o) { y[o] += factor * x[i] * w[k]; });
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
    const Array w(w_shape, w_data);
    const Array dy(dy_shape, dy_data);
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
    const Array x(x_shape, x_data);
    const Array dy(dy_shape, dy_data);
    Array dw = Array::result(dw_shape, dw_data, alpha, beta);
    problem.prepare(filter_offers, algorithm, workspace, bytes, x, dy, dw);
    problem.for_each_product([&](long i, long k, long o) { dw[k] += x[i] * dy[o]; });
    dw.store({&x, &dy});
  });
}
