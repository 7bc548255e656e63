#pragma once

#include <lamina/network.hpp>
#include "core/json.hpp"

namespace lamina::training {

/// The output reads the window itself, beside two hidden layers. A strong penalty shrinks
/// those layers to nothing, which leaves a linear model, and a weak one lets them fit any curve.
struct Forecaster {
  Index features = 0;
  Index outputs = 0;
  /// The hidden layers' l2, times the number of rows.
  double penalty = 0;
  /// The same for the output layer.
  double output_penalty = 0.5;

  /// A config's `network`, which leaves its input to the data and its schedule's length to the run.
  [[nodiscard]] Json to_json(Index rows, Index batch_size, Index epochs) const;
};

/// A short run, on one thread.
[[nodiscard]] MultiLayerNetwork trained(const Forecaster& design, DataSet data);

/// A sample of this many rows is enough to choose by.
[[nodiscard]] Index rows_for_trials(const Forecaster& network);

}  // namespace lamina::training
