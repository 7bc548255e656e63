#pragma once

#include "cudnn_helpers/runtime/gpu.hpp"
#include "optim/update_kernel.hpp"

namespace lamina::cudnn {

/// Sums are added in an order that depends on the segments alone, so their bits repeat.
class GpuUpdate final : public UpdateKernel {
 public:
  explicit GpuUpdate(const Gpu& gpu);

  [[nodiscard]] double regularize(const FlatParameters& flat) const override;
  /// During a capture, the factor comes from the step's state.
  void scale_gradients(const FlatParameters& flat, double factor) const override;
  [[nodiscard]] double squared_norm(const FlatParameters& flat) const override;
  /// During a capture, only the kind of the rule counts. The rest comes from the step's state.
  void update(const UpdateRule& rule, const FlatParameters& flat) const override;

  // These two only queue the work. Each returns the place of its result on the GPU, which holds
  // until the next sum is queued, or null for a sum of nothing.
  const double* queue_penalty(const LockedQueue& queue, const FlatParameters& flat) const;
  [[nodiscard]] const double* queue_squared_norm(const LockedQueue& queue,
                                                 const FlatParameters& flat) const;

 private:
  [[nodiscard]] double* sums() const { return reinterpret_cast<double*>(sums_.data()); }
  /// Adds up the first `lanes` partial sums.
  [[nodiscard]] const double* fold(const LockedQueue& queue, Index lanes) const;
  [[nodiscard]] double fetch(const double* total) const;

  const Gpu& gpu_;
  /// Threads share it, so it is used only under a LockedQueue.
  Buffer sums_;
};

}  // namespace lamina::cudnn
