#pragma once

#include <string_view>

#include <lamina/evaluation.hpp>

namespace lamina {

class MultiLayerNetwork;

/// One training step. Iterations and epochs count from 0.
struct IterationReport {
  Index iteration = 0;
  Index epoch = 0;
  Index examples = 0;
  /// Before the update.
  double score = 0;
  double learning_rate = 0;
};

/// An evaluation during training. It lasts for the call that it is given to.
struct EvaluationReport {
  /// "validation" or "test".
  std::string_view set;
  /// The one that has just ended.
  Index epoch;
  const Evaluation& evaluation;
};

/// Watches training. An exception from a listener ends it, and leaves the network sound.
class TrainingListener {
 public:
  virtual ~TrainingListener() = default;

  /// Also when an unfinished epoch goes on.
  virtual void on_epoch_begin(const MultiLayerNetwork& /*network*/, Index /*epoch*/) {}
  virtual void on_iteration(const MultiLayerNetwork& /*network*/,
                            const IterationReport& /*report*/) {}
  /// An epoch's validation comes just before `on_epoch_end`.
  virtual void on_evaluation(const MultiLayerNetwork& /*network*/,
                             const EvaluationReport& /*report*/) {}
  virtual void on_epoch_end(const MultiLayerNetwork& /*network*/, Index /*epoch*/) {}
  /// It is asked before each epoch and each step. Training stops there if any listener says so.
  [[nodiscard]] virtual bool wants_to_stop() const { return false; }
};

}  // namespace lamina
