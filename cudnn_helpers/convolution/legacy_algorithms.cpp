#include "cudnn_helpers/convolution/legacy_algorithms.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cudnn_helpers/convolution/choices.hpp"

namespace lamina::cudnn {
namespace {

/// What differs between the passes. `names` follows cuDNN's enumeration. `direct` lists the
/// algorithms that only multiply and add: FFT and Winograd round worse. `fallbacks` are
/// deterministic, and are tried when nothing that cuDNN ranks will do.
template <class Id>
struct Pass;

template <>
struct Pass<cudnnConvolutionFwdAlgo_t> {
  using Result = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr std::array names{
      "implicit_gemm", "implicit_precomp_gemm", "gemm", "direct", "fft", "fft_tiling",
      "winograd",      "winograd_nonfused"};
  static constexpr std::array fallbacks{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                        CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
  static constexpr std::array direct{fallbacks[0], fallbacks[1], CUDNN_CONVOLUTION_FWD_ALGO_GEMM};
  static constexpr auto estimate = cudnnGetConvolutionForwardAlgorithm_v7;
  static constexpr auto measure = cudnnFindConvolutionForwardAlgorithm;
  static constexpr auto workspace = cudnnGetConvolutionForwardWorkspaceSize;

  static cudnnStatus_t call(auto query, const LockedQueue& queue, const Convolution& c,
                            auto... rest) {
    return query(queue.cudnn(), c.x, c.w, c.operation, c.y, rest...);
  }
};

template <>
struct Pass<cudnnConvolutionBwdDataAlgo_t> {
  using Result = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr std::array names{"algo_0",     "algo_1",   "fft",
                                    "fft_tiling", "winograd", "winograd_nonfused"};
  static constexpr std::array fallbacks{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
  static constexpr std::array direct{fallbacks[0], CUDNN_CONVOLUTION_BWD_DATA_ALGO_0};
  static constexpr auto estimate = cudnnGetConvolutionBackwardDataAlgorithm_v7;
  static constexpr auto measure = cudnnFindConvolutionBackwardDataAlgorithm;
  static constexpr auto workspace = cudnnGetConvolutionBackwardDataWorkspaceSize;

  static cudnnStatus_t call(auto query, const LockedQueue& queue, const Convolution& c,
                            auto... rest) {
    return query(queue.cudnn(), c.w, c.y, c.operation, c.x, rest...);
  }
};

template <>
struct Pass<cudnnConvolutionBwdFilterAlgo_t> {
  using Result = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr std::array names{
      "algo_0", "algo_1", "fft", "algo_3", "winograd", "winograd_nonfused", "fft_tiling"};
  static constexpr std::array fallbacks{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  static constexpr std::array direct{fallbacks[0], CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0,
                                     CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3};
  static constexpr auto estimate = cudnnGetConvolutionBackwardFilterAlgorithm_v7;
  static constexpr auto measure = cudnnFindConvolutionBackwardFilterAlgorithm;
  static constexpr auto workspace = cudnnGetConvolutionBackwardFilterWorkspaceSize;

  static cudnnStatus_t call(auto query, const LockedQueue& queue, const Convolution& c,
                            auto... rest) {
    return query(queue.cudnn(), c.x, c.y, c.operation, c.w, rest...);
  }
};

/// The algorithms that the options allow, best first.
template <class Id>
std::vector<Id> candidates(const LockedQueue& queue, const Convolution& convolution,
                           const CudnnOptions& options) {
  using P = Pass<Id>;
  // An algorithm may be listed once for each math type.
  std::vector<typename P::Result> ranking(4 * P::names.size());
  int count = 0;
  check(P::call(options.timed_search ? P::measure : P::estimate, queue, convolution,
                static_cast<int>(ranking.size()), &count, ranking.data()),
        "rank convolution algorithms");
  ranking.resize(count);

  std::vector<Id> allowed;
  for (const auto& result : ranking) {
    if (result.status != CUDNN_STATUS_SUCCESS) continue;
    if (options.deterministic && result.determinism != CUDNN_DETERMINISTIC) continue;
    if (!options.timed_search && std::ranges::count(P::direct, result.algo) == 0) continue;
    allowed.push_back(result.algo);
  }
  allowed.insert(allowed.end(), P::fallbacks.begin(), P::fallbacks.end());
  return allowed;
}

template <class Id>
Algorithm<Id> search(const LockedQueue& queue, const ConvolutionProblem& problem,
                     const Context& context) {
  using P = Pass<Id>;
  const Convolution convolution(problem);
  const std::size_t workspace_limit = queue.gpu().workspace_limit();
  // The ranking pairs each algorithm with a math type of its own choice, so support and workspace
  // are asked for again.
  for (const Id id : candidates<Id>(queue, convolution, context.options)) {
    std::size_t bytes = 0;
    const cudnnStatus_t status = P::call(P::workspace, queue, convolution, id, &bytes);
    if (status == CUDNN_STATUS_SUCCESS && bytes <= workspace_limit) {
      return {id, P::names.at(id), bytes};
    }
  }
  fail_as_without_algorithm(problem.pass, context);
}

}  // namespace

Convolution::Convolution(const ConvolutionProblem& problem)
    : x(describe_batch(DType::float64, problem.input[0],
                       extended_shape(problem.input[1], problem.window))),
      w(describe_filter(DType::float64, problem.weight)),
      operation(describe_convolution(problem.window, problem.input[1] / problem.weight[1])),
      y(describe_batch(DType::float64, problem.output[0], problem.output.example())) {}

template <class Id>
Algorithm<Id> choose_algorithm(const ConvolutionProblem& problem, const Context& context) {
  return choose_once<Algorithm<Id>>(problem, context, [&](const LockedQueue& queue) {
    return search<Id>(queue, problem, context);
  });
}

template Algorithm<cudnnConvolutionFwdAlgo_t> choose_algorithm(const ConvolutionProblem&,
                                                               const Context&);
template Algorithm<cudnnConvolutionBwdDataAlgo_t> choose_algorithm(const ConvolutionProblem&,
                                                                   const Context&);
template Algorithm<cudnnConvolutionBwdFilterAlgo_t> choose_algorithm(const ConvolutionProblem&,
                                                                     const Context&);

}  // namespace lamina::cudnn
