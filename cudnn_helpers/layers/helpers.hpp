#pragma once

// What the helpers share. All of them use NCHW, in which cuDNN has every operation in float64 too.
// Their table is in CMakeLists.txt, and a factory declines a layer by throwing Unsupported.

#include <memory>

#include <lamina/cudnn_options.hpp>
#include "cudnn_helpers/runtime/descriptors.hpp"
#include "cudnn_helpers/runtime/gpu.hpp"
#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::cudnn {

struct Context {
  const Gpu& gpu;
  CudnnOptions options;
};

/// The `algorithm` of a helper that calls no library.
inline constexpr const char* own_kernel = "own kernel";

/// The base of the cuDNN helpers. It holds the lock on the GPU's queue for the length of each call.
template <class T>
class GpuHelper : public Helper {
 public:
  explicit GpuHelper(const Context& context) : gpu_(context.gpu) {}

  void run_forward(const StepMemory& memory) const final {
    forward(LockedQueue(gpu_), Operands<T>(memory));
  }
  void run_backward(const StepMemory& memory) const final {
    backward(LockedQueue(gpu_), Operands<T>(memory));
  }

 private:
  virtual void forward(const LockedQueue& queue, Operands<T> step) const = 0;
  virtual void backward(const LockedQueue& queue, Operands<T> step) const = 0;

  const Gpu& gpu_;
};

[[nodiscard]] inline Index output_values(const HelperRequest& request) {
  return request.layer->output_shape.batched(request.batch).elements();
}

[[nodiscard]] inline TensorDescriptor describe_output(const HelperRequest& request) {
  return describe_batch(request.dtype, request.batch, request.layer->output_shape);
}

/// For `make_batch_norm`, when the statistics cover other ranks' examples too.
HelperChoice make_shared_batch_norm(const HelperRequest& request, const Context& context);

[[nodiscard]] std::unique_ptr<Helper> make_fork(const ConversionRequest& request,
                                                const Context& context);

}  // namespace lamina::cudnn
