#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <lamina/layers/loss.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

struct NetworkConfig;
namespace detail {
struct TaskFactory;
}

enum class TaskKind {
  /// One class for each example, or for each of its positions.
  classification,
  /// Any number of classes at once, each with an output of its own.
  multi_label,
  regression
};

[[nodiscard]] std::string_view to_string(TaskKind kind);

struct RankedClass {
  Index id = 0;
  /// A probability if the task `gives_probabilities`, and else the output itself.
  double score = 0;
};

/// What a network's outputs mean, and what labels it takes.
///
/// The loss often settles the kind. Where it does not, as for `mse` over several outputs, the first
/// training labels do, and the model file keeps it. Until then each set of labels speaks for
/// itself.
class Task {
 public:
  /// As far as the network's loss settles it. Throws InputError if the config is wrong.
  explicit Task(const NetworkConfig& network);

  // For predictions from elsewhere, which hold probabilities or numbers.
  [[nodiscard]] static Task classification(Index classes);
  /// One output: the probability of the second of two classes.
  [[nodiscard]] static Task binary();
  [[nodiscard]] static Task multi_label(Index classes);
  [[nodiscard]] static Task regression(Index outputs = 1);

  /// Empty until it is settled.
  [[nodiscard]] std::optional<TaskKind> kind() const { return kind_; }
  /// The kind by which these labels are judged: the task's own, unless it is not settled or they
  /// cannot be of it. Class ids are never numbers, and several classes are never one.
  [[nodiscard]] TaskKind kind_for(TensorView labels) const;
  /// Throws InputError if the loss cannot serve that kind.
  [[nodiscard]] Task as(TaskKind kind) const;
  /// The task after training on these labels. A settled one stays as it is.
  [[nodiscard]] Task settled_by(TensorView labels) const;

  /// One example's outputs: [channels], or after a `loss` layer [channels, height, width] or
  /// [channels, steps]. The functions below take sequences with any number of steps.
  [[nodiscard]] Shape outputs() const { return outputs_; }
  [[nodiscard]] Index channels() const { return outputs_[0]; }
  [[nodiscard]] Index positions() const { return outputs_.elements() / channels(); }
  /// Whether a single output is the probability of the second of two classes.
  [[nodiscard]] bool is_binary() const;
  /// How many class names there are. A regression has one for each channel.
  [[nodiscard]] Index classes() const { return is_binary() ? 2 : channels(); }
  /// Whether the outputs are an image of more than one pixel, as a mask or a picture is.
  [[nodiscard]] bool has_pixels() const { return outputs_.rank() == 3 && positions() > 1; }
  /// Whether the loss is a cross-entropy.
  [[nodiscard]] bool gives_probabilities() const;

  /// Throws an InputError that says what the labels of that many examples should be.
  void check_labels(Index examples, TensorView labels) const;
  // These three take checked labels.
  [[nodiscard]] bool are_class_ids(TensorView labels) const;
  /// Positions count through the whole batch.
  [[nodiscard]] bool is_labelled(TensorView labels, Index position) const;
  /// Makes `result` a batch of the outputs' shape, in which class ids are one-hot.
  void targets(TensorView labels, DType dtype, Tensor& result) const;

  /// A batch of outputs in float64, with logits turned into probabilities.
  [[nodiscard]] Tensor probabilities(TensorView outputs) const;
  /// Whether one output of a binary or a multi-label task says that its class is there.
  [[nodiscard]] bool says_yes(double output) const { return output > (gives_logits_ ? 0 : 0.5); }
  /// The same, if its probability must pass another threshold than 0.5.
  [[nodiscard]] bool passes(double output, double threshold) const;
  /// Up to `count` classes for one example's outputs, best first, with ties to the lower id. There
  /// are none if an output or a probability is NaN. Throws InputError if they have several
  /// positions.
  [[nodiscard]] std::vector<RankedClass> best_classes(TensorView outputs, Index count = 1) const;

 private:
  friend detail::TaskFactory;

  Task(const Shape& outputs, std::optional<Loss> loss);
  /// `outputs_`, with as many steps as a batch of labels or outputs has.
  [[nodiscard]] Shape outputs_for(const Shape& batch) const;
  [[nodiscard]] bool has_several_or_no_classes(TensorView targets) const;

  Shape outputs_;
  std::optional<Loss> loss_;  // empty for a user's own
  std::optional<TaskKind> kind_;
  bool gives_logits_ = false;
  bool allows_unlabelled_ = false;
};

}  // namespace lamina
