#pragma once

#include <lamina/shape.hpp>
#include "optim/loss_scale.hpp"

namespace lamina {

/// Where an updater started afresh. Its schedule and Adam's corrections count from there.
struct UpdaterStart {
  Index iteration = 0;
  Index epoch = 0;
  Index idle_iterations = 0;
};

/// How far training has come. Random layers and the learning rate depend on it.
struct NetworkProgress {
  Index iteration = 0;
  Index epoch = 0;
  Index batch = 0;  ///< how many batches of that epoch are done
  double learning_rate_factor = 1;
  /// Only float16 uses it.
  LossScale loss_scale{};
  /// Those beyond one for each iteration, which truncated backpropagation makes.
  Index extra_updates = 0;
  UpdaterStart updater_start{};

  /// The iterations less the updates.
  [[nodiscard]] Index idle_iterations() const { return loss_scale.skipped_steps - extra_updates; }
  void end_epoch() {
    ++epoch;
    batch = 0;
  }
};

}  // namespace lamina
