#pragma once

// A whole training step that a device records once and then repeats, as with a CUDA graph.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "optim/update_kernel.hpp"

namespace lamina {

/// Called between the two passes, with the place of each example's loss on the device.
using AfterForward = std::function<void(const void* losses)>;

/// All that stays the same from one step to the next. No buffer that it names may move afterwards.
struct CaptureRequest {
  Index batch = 1;
  /// The size of each of the step's inputs, such as its features and its targets.
  std::vector<std::size_t> input_bytes{};
  FlatParameters parameters{};
  /// The running statistics, whose next values are in the gradients' buffer.
  Range statistics{};
  UpdateRule::Kind updater = UpdateRule::Kind::sgd;
  std::optional<double> clip_norm{};
  /// Whether the loss's weights come multiplied by a loss scale. The step then divides the score
  /// and the gradients by it, and always takes their norm.
  bool scales_loss = false;
  /// Queues copies of the inputs from these places on the device, and then both passes. It must not
  /// allocate on the device, copy to or from the host, or wait.
  std::function<void(std::span<const void* const> inputs, const AfterForward& after_forward)>
      queue_passes{};
};

/// If either is not finite, the step changes nothing.
struct StepResult {
  double score = 0;
  /// Of the gradients. It is 0 unless they are clipped by it, or the loss is scaled.
  double norm = 0;
};

class CapturedStep {
 public:
  virtual ~CapturedStep() = default;

  /// Where on the host the caller puts an input before each run.
  [[nodiscard]] virtual std::byte* place_of(std::size_t input) = 0;
  /// Returns as soon as the result is known. The rest of the step precedes all later work on the
  /// device.
  virtual StepResult run(Index iteration, const UpdateRule& rule, double loss_scale) = 0;
};

class StepCapturer {
 public:
  virtual ~StepCapturer() = default;

  /// Runs nothing. The same step must have run before in the ordinary way, because libraries
  /// allocate on first use.
  [[nodiscard]] virtual std::unique_ptr<CapturedStep> capture(
      const CaptureRequest& request) const = 0;
};

}  // namespace lamina
