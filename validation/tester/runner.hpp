#pragma once

#include <memory>

#include "validation/fragment_pass.hpp"
#include "validation/tester/sample.hpp"

namespace lamina::tester {

enum class Work {
  /// Forward, in inference mode and with no labels.
  prediction,
  /// The same, but a layer that ends a network has labels, and gives its loss.
  evaluation,
  training_forward,
  /// Forward and backward, in training mode.
  learning,
  /// The same with no gradient for the inputs, which helpers treat as a case of its own.
  learning_as_first_layer
};

/// Does one kind of work with one helper, on samples with the shapes, the lengths and the
/// precision of one.
class Runner {
 public:
  /// `layer` is the fragment's only one. With a `state`, each run goes on from that, which the
  /// caller then advances.
  Runner(const Fragment& fragment, const Layer& layer, const Backend& backend, const Sample& like,
         int threads, Work work, CarriedState* state = nullptr);

  /// The helper's reason, or empty. If it has one, nothing else may be called.
  [[nodiscard]] const std::string& declined() const { return declined_; }

  /// If given, `output_for_backward` replaces the helper's own output once that has been read.
  [[nodiscard]] Results run(const Sample& sample, const Tensor* output_for_backward = nullptr);
  /// The milliseconds of each trial, after one that is not timed. Copying the sample is left out.
  [[nodiscard]] std::vector<double> time(const Sample& sample, Index trials);

 private:
  [[nodiscard]] const PlanKey& key() const { return pass_->plan().key; }
  void load(const Sample& sample);
  void load_upstream(const Sample& sample);

  std::vector<Index> lengths_;  ///< the pass refers to them
  std::unique_ptr<validation::FragmentPass> pass_;
  std::string declined_;
};

}  // namespace lamina::tester
