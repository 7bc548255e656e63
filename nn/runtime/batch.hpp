#pragma once

// What a network accepts as a batch, and how that becomes the inputs of a plan.

#include <optional>
#include <span>
#include <vector>

#include <lamina/data_config.hpp>
#include "nn/plan/plan.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina {

// These return the number of examples. They throw InputError if there are none, or they do not fit.
Index check_features(const Graph& graph, TensorView features);
Index check_batch(const Graph& graph, const BatchView& batch);
/// With errors that name the file at fault. It checks no weights.
Index check_files(const Graph& graph, const BatchView& batch, const DataSource& files);

/// Whether checked labels are bytes, and neither class ids nor targets of 0 and 1.
[[nodiscard]] bool are_byte_targets(const Task& task, TensorView labels);
/// Whether targets have positions, or as many values as the features.
[[nodiscard]] bool are_pictures(const Task& task, TensorView features, TensorView targets);

/// Checked features as `dtype`: themselves if they already are, else a cast in `staging`.
[[nodiscard]] TensorView stage_features(TensorView features, DType dtype, Tensor& staging);

/// The three inputs of a loss, on the host and in NCHW. LossMemory describes them.
struct LossInputs {
  /// For checked labels and weights. `factor` multiplies every example's weight. `lengths`
  /// are those of the network's input, as a StepMemory has them.
  void stage(const Layer& layer, DType dtype, TensorView labels,
             const std::optional<TensorView>& example_weights = {}, double factor = 1,
             const Index* lengths = nullptr);

  Tensor targets;
  Tensor weights;
  Tensor class_weights;
};

/// The inputs of a plan, on the host. It keeps its memory from one batch to the next.
class StagedInputs {
 public:
  /// The batch has been checked, and must outlive the use of the inputs.
  void stage(const Plan& plan, const BatchView& batch, double loss_factor = 1,
             const std::optional<TensorView>& output_gradient = {});
  /// Features that are bytes stay so if their device scales them.
  [[nodiscard]] TensorView operator[](PlanInput::Role role) const;
  /// As a PassContext takes them.
  [[nodiscard]] std::span<const Index> lengths() const { return lengths_; }

 private:
  void stage_lengths(const Graph& graph, const BatchView& batch);
  /// `given` with the plan's number of steps, and zeros in its padding. It is in `staging` unless
  /// it was so already.
  [[nodiscard]] TensorView fit_steps(TensorView given, const std::optional<StepMap>& map,
                                     DType dtype, Tensor& staging) const;

  std::vector<Index> lengths_;
  Index given_steps_ = 0;
  Index planned_steps_ = 0;
  Tensor fitted_features_;
  Tensor fitted_labels_;
  Tensor fitted_gradient_;
  Tensor cast_features_;
  std::optional<TensorView> features_;
  std::optional<TensorView> output_gradient_;
  LossInputs loss_;
};

[[nodiscard]] double mean_of(TensorView losses);

/// Ids if the network takes those, and else values from 0 to 1.
[[nodiscard]] Tensor random_features(const Graph& graph, Index examples, Random& random);
/// A class id for each position, which suits any loss.
[[nodiscard]] Tensor random_labels(const Graph& graph, Index examples, Random& random);
/// Random labels make many networks diverge at their own rate. A step at this one is the same work.
constexpr double rate_for_timing = 1e-9;

}  // namespace lamina
