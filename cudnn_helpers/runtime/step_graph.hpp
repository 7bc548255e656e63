#pragma once

#include "cudnn_helpers/runtime/update.hpp"
#include "optim/captured_step.hpp"

namespace lamina::cudnn {

/// Captures training steps as CUDA graphs.
class GraphCapturer final : public StepCapturer {
 public:
  GraphCapturer(const Card& card, const CardUpdate& update) : card_(card), update_(update) {}

  [[nodiscard]] std::unique_ptr<CapturedStep> capture(const CaptureRequest& request) const override;

 private:
  const Card& card_;
  const CardUpdate& update_;
};

}  // namespace lamina::cudnn
