#pragma once

#include "cudnn_helpers/runtime/update.hpp"
#include "optim/captured_step.hpp"

namespace lamina::cudnn {

/// Captures training steps as CUDA graphs.
class GraphCapturer final : public StepCapturer {
 public:
  GraphCapturer(const Gpu& gpu, const GpuUpdate& update) : gpu_(gpu), update_(update) {}

  [[nodiscard]] std::unique_ptr<CapturedStep> capture(const CaptureRequest& request) const override;

 private:
  const Gpu& gpu_;
  const GpuUpdate& update_;
};

}  // namespace lamina::cudnn
