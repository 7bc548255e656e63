#pragma once

#include <memory>

#include "nn/runtime/lone_layer.hpp"
#include "validation/tester/sample.hpp"

namespace lamina::tester {

enum class Work {
  /// Forward, in inference mode.
  evaluation,
  training_forward,
  /// Forward and backward, in training mode.
  learning,
  /// The same with no gradient for the inputs, which helpers treat as a case of its own.
  learning_as_first_layer
};

/// Does one kind of work with one helper, on samples of one size and precision.
class Runner {
 public:
  /// `request` gives all that `work` does not.
  Runner(const Layer& layer, const Backend& backend, HelperRequest request, Work work);

  /// The helper's reason, or empty. If it has one, nothing else may be called.
  [[nodiscard]] const std::string& declined() const { return lone_->declined(); }

  /// If given, `output_for_backward` replaces the helper's own output once that has been read.
  [[nodiscard]] Results run(const Sample& sample, const Tensor* output_for_backward = nullptr);
  /// The milliseconds of each trial, after one that is not timed. Copying the sample is left out.
  [[nodiscard]] std::vector<double> time(const Sample& sample, Index trials);

 private:
  [[nodiscard]] const Layer& layer() const { return lone_->layers().front(); }
  [[nodiscard]] bool runs_backward() const;
  void load(const Sample& sample);
  void load_upstream(const Sample& sample);

  Work work_;
  std::unique_ptr<LoneLayer> lone_;
};

}  // namespace lamina::tester
