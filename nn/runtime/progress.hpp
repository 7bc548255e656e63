#pragma once

#include <lamina/shape.hpp>
#include "optim/loss_scale.hpp"

namespace lamina {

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

  void end_epoch() {
    ++epoch;
    batch = 0;
  }
};

}  // namespace lamina
