// The labels that a task takes, and the targets that they stand for.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include <lamina/task.hpp>
#include "core/layout.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina {
namespace {

constexpr double unlabelled = -1;

/// The shape of a batch with one value for each position.
Shape shape_of_ids(const Shape& outputs, Index examples) {
  return outputs.example().batched(examples);
}

/// The axis of channels may be there, with a size of 1.
bool has_one_for_each_position(const Shape& labels, const Shape& outputs) {
  const Shape positions = outputs.example();
  if (positions.elements() == 1) return labels.elements() == labels[0];
  return labels.example() == positions || labels.example() == positions.batched(1);
}

/// Flat targets also fit an image of one pixel. They fit no sequence, because [N, C] may be the ids
/// of C steps.
bool has_one_for_each_output(const Shape& labels, const Shape& outputs) {
  return labels.rank() > 0 && (labels.example() == outputs ||
                               (!is_sequence(outputs) && outputs.elements() == outputs[0] &&
                                labels.example() == Shape{outputs[0]}));
}

/// Calls `visit(index)` for each of a batch's positions that is not padding.
template <class Visit>
void for_real_positions(TensorView labels, const RealPositions& real, const Visit& visit) {
  const Index examples = labels.shape()[0];
  for (Index n = 0; n < examples; ++n) {
    const Index first = n * (labels.size() / examples);
    const Index end = first + (real ? real(n) : labels.size() / examples);
    for (Index i = first; i < end; ++i) visit(i);
  }
}

void check_class_ids(TensorView ids, const Shape& outputs, bool allows_unlabelled,
                     const RealPositions& real) {
  const Index positions = outputs.example().elements();
  for_real_positions(ids, real, [&](Index i) {
    const double id = ids.at(i);
    if (id >= 0 && id < static_cast<double>(outputs[0]) && id == std::floor(id)) return;
    if (allows_unlabelled && id == unlabelled) return;
    throw InputError(fmt::format(
        "the label of example {}{} is {}, but class ids are whole numbers from 0 to {}{}; renumber "
        "the labels from 0, or change {}",
        i / positions, positions > 1 ? fmt::format(" at position {}", i % positions) : "", id,
        outputs[0] - 1, allows_unlabelled ? ", or -1 for no label" : "",
        allows_unlabelled ? "the channels that reach the loss" : "the output layer's n_out"));
  });
}

void check_probabilities(const Task& task, TensorView targets, const RealPositions& real) {
  if (task.channels() > 1 || !task.gives_probabilities()) return;
  for_real_positions(targets, real, [&](Index i) {
    if ((targets.at(i) >= 0 && targets.at(i) <= 1) || !task.is_labelled(targets, i)) return;
    throw InputError(fmt::format(
        "the label of example {} is {}, but one output with a cross-entropy loss takes 0 to 1; "
        "give the output layer an n_out for each class, or the loss \"mse\" for numbers",
        i / targets.shape().example().elements(), targets.at(i)));
  });
}

void check_shape_and_ids(const Task& task, const Shape& batch, TensorView labels,
                         const RealPositions& real) {
  const bool allows_unlabelled = detail::TaskFactory::allows_unlabelled(task);
  const Index examples = batch[0];
  const Shape outputs = batch.example();
  const Shape& shape = labels.shape();
  if (shape.rank() == 0 || shape[0] != examples) {
    throw InputError(fmt::format(
        "the labels are {}, but the features hold {} examples; give one label for each example",
        to_string(shape), examples));
  }
  if (has_one_for_each_output(shape, outputs)) return;
  if (!has_one_for_each_position(shape, outputs)) {
    throw InputError(fmt::format(
        "the labels are {}, but the network takes class ids of {} or targets of {}; change the "
        "labels or {}",
        to_string(shape), to_string(shape_of_ids(outputs, examples)), to_string(batch),
        allows_unlabelled ? "the layers before the loss" : "the output layer's n_out"));
  }
  if (task.are_class_ids(labels)) check_class_ids(labels, outputs, allows_unlabelled, real);
}

}  // namespace

void check_probabilities(const Task& task, TensorView targets) {
  check_probabilities(task, targets, {});
}

void check_labels_of(const Task& task, const Shape& outputs, TensorView labels,
                     const RealPositions& real) {
  check_shape_and_ids(task, outputs, labels, real);
  check_probabilities(task, labels, real);
}

Shape Task::outputs_for(const Shape& batch) const {
  if (!is_sequence(outputs_) || batch.rank() == 0) return outputs_;
  if (batch.rank() == 1) return {channels(), 1};
  return {channels(), std::max<Index>(batch[batch.rank() - 1], 1)};
}

// With a single channel, one value for each position is a target: a number, or 0 or 1.
bool Task::are_class_ids(TensorView labels) const {
  return channels() > 1 && !has_one_for_each_output(labels.shape(), outputs_for(labels.shape()));
}

void Task::check_labels(Index examples, TensorView labels) const {
  check_shape_and_ids(*this, outputs_for(labels.shape()).batched(examples), labels, {});
}

bool Task::is_labelled(TensorView labels, Index position) const {
  // The shapes are looked at last, because this is asked for every pixel of a batch.
  if (!allows_unlabelled_ || labels.at(position) != unlabelled) return true;
  return !is_binary() && !are_class_ids(labels);
}

void Task::targets(TensorView labels, DType dtype, Tensor& result) const {
  const Shape example = outputs_for(labels.shape());
  result.resize(example.batched(labels.shape()[0]), dtype);
  if (!are_class_ids(labels)) {
    cast_values(labels, dtype, result.bytes().data());
    return;
  }
  const Index area = pixels_of(example);
  const Index example_size = example.elements();
  with_float_type(dtype, [&]<class T>() {
    const std::span<T> values = result.values<T>();
    std::ranges::fill(values, T{0});
    with_type(labels.dtype(), [&]<class Id>() {
      const std::span<const Id> ids = labels.values<Id>();
      for (Index n = 0; n * area < std::ssize(ids); ++n) {
        for (Index p = 0; p < area; ++p) {
          const auto id = static_cast<Index>(ids[n * area + p]);
          if (id >= 0) values[n * example_size + id * area + p] = 1;
        }
      }
    });
  });
}

bool Task::has_several_or_no_classes(TensorView targets) const {
  const Index area = pixels_of(outputs_for(targets.shape()));
  for (Index i = 0; i < targets.size() / channels(); ++i) {
    Index present = 0;
    for (Index c = 0; c < channels(); ++c) {
      if (targets.at((i / area * channels() + c) * area + i % area) >= 0.5) ++present;
    }
    if (present != 1) return true;
  }
  return false;
}

}  // namespace lamina
