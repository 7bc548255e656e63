#include "cudnn_helpers/runtime/status.hpp"

#include <fmt/core.h>

#include <array>
#include <string>

namespace lamina::cudnn {
namespace {

/// cuDNN's account of the condition that failed, on one line.
std::string last_cudnn_detail() {
  std::array<char, 512> text{};
  cudnnGetLastErrorString(text.data(), text.size() - 1);
  const std::string_view detail(text.data());
  return detail.empty() ? "" : fmt::format(": {}", detail.substr(0, detail.find('\n')));
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  // The program may use CUDA too, and must not find our error in its own next check.
  (void)cudaGetLastError();
  throw Error(fmt::format("CUDA failed to {} ({})", action, cudaGetErrorString(status)));
}

void check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuBLAS failed to {} ({})", action, cublasGetStatusString(status)));
}

void check(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string cause = fmt::format("{}{}", cudnnGetErrorString(status), last_cudnn_detail());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
    throw Unsupported(fmt::format("cuDNN cannot {} ({})", action, cause));
  }
  throw Error(fmt::format("cuDNN failed to {} ({})", action, cause));
}

}  // namespace lamina::cudnn
