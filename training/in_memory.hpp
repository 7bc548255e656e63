#pragma once

#include <lamina/training.hpp>

namespace lamina::training {

struct TrainedModel {
  /// It has no paths, and no figures but those of the last validation and the test.
  TrainResult result;
  /// What the run would have saved as its model. It is unset if the run was stopped.
  std::optional<MultiLayerNetwork> model;
};

/// As `train`, but it writes no file, and so leaves `out`, `resume` and `team` unused.
[[nodiscard]] TrainedModel train_in_memory(const Config& config, TrainOptions options);

}  // namespace lamina::training
