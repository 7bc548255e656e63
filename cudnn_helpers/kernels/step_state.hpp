#pragma once

// A graph keeps the arguments that its kernels were captured with. So all that changes from one
// step to the next, and every decision within a step, is in the GPU's memory.

#include <cmath>

#include "cudnn_helpers/kernels/gpu_pointer.hpp"
#include "optim/updater.hpp"

namespace lamina::cudnn {

struct StepState {
  UpdateRule rule;
  Index iteration = 0;
  /// Counts the graph's launches.
  Index launch = 0;
  double loss_scale = 1;
  double score = 0;
  double norm = 0;

  /// Whether the step may change the parameters.
  [[nodiscard]] LAMINA_HOST_DEVICE bool is_sound() const {
    return std::isfinite(score) && std::isfinite(norm);
  }
};

/// Computes the step's score. It runs as a single index, which adds the losses in the host's order
/// so that the bits are the same.
template <class T>
struct SetScore {
  GpuPointer<StepState> state;
  GpuPointer<const T> losses;
  Index batch;
  GpuPointer<const double> penalty;  ///< null if there is none

  LAMINA_HOST_DEVICE void operator()(Index /*index*/) const {
    double sum = 0;
    for (Index n = 0; n < batch; ++n) sum += losses[n];
    state[0].score = sum / static_cast<double>(batch) / state[0].loss_scale +
                     (penalty.is_null() ? 0 : penalty[0]);
  }
};

/// Computes what `clipping_scale` does on the host. It runs as a single index.
struct ClipByNorm {
  GpuPointer<StepState> state;
  GpuPointer<const double> squared_norm;  ///< null if every layer is frozen
  double clip_norm;                       ///< infinity leaves the gradients as they are

  LAMINA_HOST_DEVICE void operator()(Index /*index*/) const {
    const double norm = squared_norm.is_null() ? 0 : std::sqrt(squared_norm[0]);
    const double scale = clip_norm / (norm + 1e-6);
    state[0].norm = norm;
    state[0].rule.gradient_scale = scale < 1 ? scale : 1;
  }
};

/// One index for each value.
template <class T>
struct CopyIfSound {
  GpuPointer<const StepState> state;
  GpuPointer<const T> from;
  GpuPointer<T> to;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    if (state[0].is_sound()) to[i] = from[i];
  }
};

}  // namespace lamina::cudnn
