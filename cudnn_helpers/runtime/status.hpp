#pragma once

// Turns the status codes of CUDA, cuBLAS and cuDNN into exceptions.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <string_view>

#include <lamina/error.hpp>

namespace lamina::cudnn {

/// The libraries cannot do this. Thrown while a helper is being made, it declines the layer.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// `action` completes "failed to ...".
void check(cudaError_t status, std::string_view action);
void check(cublasStatus_t status, std::string_view action);
void check(cudnnStatus_t status, std::string_view action);

}  // namespace lamina::cudnn
