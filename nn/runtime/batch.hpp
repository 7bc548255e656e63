#pragma once

// What a network accepts as a batch, and how that becomes the inputs of a plan.

#include <filesystem>
#include <optional>

#include <lamina/data_set.hpp>
#include "nn/plan/plan.hpp"

namespace lamina {

/// Examples that something else owns.
struct BatchView {
  BatchView(TensorView own_features, const std::optional<TensorView>& own_labels = {},
            const std::optional<TensorView>& own_weights = {})
      : features(own_features), labels(own_labels), weights(own_weights) {}
  BatchView(const DataSet& data);

  /// Only a rank's share of a batch may be.
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] BatchView rows(Range range) const;

  TensorView features;
  std::optional<TensorView> labels;
  std::optional<TensorView> weights;
};

// Both return the number of examples. They throw InputError if there are none, or they do not fit.
Index check_features(const Shape& input, TensorView features);
Index check_batch(const Graph& graph, const BatchView& batch);
/// With errors that name the file at fault.
void check_files(const Graph& graph, const DataSet& data, const std::filesystem::path& features,
                 const std::filesystem::path& labels);

/// Whether checked labels are bytes, and neither class ids nor targets of 0 and 1.
[[nodiscard]] bool are_byte_targets(const Task& task, TensorView labels);
/// Whether targets have positions, or as many values as the features.
[[nodiscard]] bool are_pictures(const Task& task, TensorView features, TensorView targets);

/// Checked features as `dtype`: themselves if they already are, else a cast in `staging`.
[[nodiscard]] TensorView stage_features(TensorView features, DType dtype, Tensor& staging);

/// The three inputs of a loss, on the host and in NCHW. LossMemory describes them.
struct LossInputs {
  /// For checked labels and weights. `factor` multiplies every example's weight.
  void stage(const Layer& layer, DType dtype, TensorView labels,
             const std::optional<TensorView>& example_weights = {}, double factor = 1);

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

 private:
  Tensor cast_features_;
  std::optional<TensorView> features_;
  std::optional<TensorView> output_gradient_;
  LossInputs loss_;
};

[[nodiscard]] double mean_of(TensorView losses);

/// A class id for each position, which suits any loss.
[[nodiscard]] Tensor random_labels(const Graph& graph, Index examples, Random& random);

}  // namespace lamina
