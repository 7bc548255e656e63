#pragma once

#include "cudnn_helpers/runtime/card.hpp"
#include "optim/update_kernel.hpp"

namespace lamina::cudnn {

/// Sums are added in an order that depends on the segments alone, so their bits repeat.
class CardUpdate final : public UpdateKernel {
 public:
  explicit CardUpdate(const Card& card);

  [[nodiscard]] double regularize(const FlatParameters& flat) const override;
  [[nodiscard]] double squared_norm(const FlatParameters& flat) const override;
  /// During a capture, only the kind of the rule counts. The rest comes from the step's state.
  void update(const UpdateRule& rule, const FlatParameters& flat) const override;

  // These two only queue the work. Each returns the place of its result on the card, which holds
  // until the next sum is queued, or null for a sum of nothing.
  const double* queue_penalty(const Turn& turn, const FlatParameters& flat) const;
  [[nodiscard]] const double* queue_squared_norm(const Turn& turn,
                                                 const FlatParameters& flat) const;

 private:
  [[nodiscard]] double* sums() const { return reinterpret_cast<double*>(sums_.data()); }
  /// Adds up the first `lanes` partial sums.
  [[nodiscard]] const double* fold(const Turn& turn, Index lanes) const;
  [[nodiscard]] double fetch(const double* total) const;

  const Card& card_;
  /// Used only within a turn.
  Buffer sums_;
};

}  // namespace lamina::cudnn
