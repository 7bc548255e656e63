// The labels that a task takes, and the targets that they stand for.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include <lamina/task.hpp>
#include "core/dtype.hpp"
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

/// Flat targets also fit outputs of one position, such as [C, 1, 1].
bool has_one_for_each_output(const Shape& labels, const Shape& outputs) {
  return labels.rank() > 0 &&
         (labels.example() == outputs ||
          (outputs.elements() == outputs[0] && labels.example() == Shape{outputs[0]}));
}

void check_class_ids(TensorView ids, const Shape& outputs, bool allows_unlabelled) {
  const Index positions = outputs.example().elements();
  for (Index i = 0; i < ids.size(); ++i) {
    const double id = ids.at(i);
    if (id >= 0 && id < static_cast<double>(outputs[0]) && id == std::floor(id)) continue;
    if (allows_unlabelled && id == unlabelled) continue;
    throw InputError(fmt::format(
        "the label of example {}{} is {}, but class ids are whole numbers from 0 to {}{}; renumber "
        "the labels from 0, or change {}",
        i / positions, positions > 1 ? fmt::format(" at position {}", i % positions) : "", id,
        outputs[0] - 1, allows_unlabelled ? ", or -1 for no label" : "",
        allows_unlabelled ? "the channels that reach the loss" : "the output layer's n_out"));
  }
}

}  // namespace

void check_probabilities(const Task& task, TensorView targets) {
  if (task.channels() > 1 || !task.gives_probabilities()) return;
  for (Index i = 0; i < targets.size(); ++i) {
    if ((targets.at(i) >= 0 && targets.at(i) <= 1) || !task.is_labelled(targets, i)) continue;
    throw InputError(fmt::format(
        "the label of example {} is {}, but one output with a cross-entropy loss takes 0 to 1; "
        "give the output layer an n_out for each class, or the loss \"mse\" for numbers",
        i / task.positions(), targets.at(i)));
  }
}

// With a single channel, one value for each position is a target: a number, or 0 or 1.
bool Task::are_class_ids(TensorView labels) const {
  return channels() > 1 && !has_one_for_each_output(labels.shape(), outputs_);
}

void Task::check_labels(Index examples, TensorView labels) const {
  const Shape& shape = labels.shape();
  if (shape.rank() == 0 || shape[0] != examples) {
    throw InputError(fmt::format(
        "the labels are {}, but the features hold {} examples; give one label for each example",
        to_string(shape), examples));
  }
  if (has_one_for_each_output(shape, outputs_)) return;
  if (!has_one_for_each_position(shape, outputs_)) {
    throw InputError(fmt::format(
        "the labels are {}, but the network takes class ids of {} or targets of {}; change the "
        "labels or {}",
        to_string(shape), to_string(shape_of_ids(outputs_, examples)),
        to_string(outputs_.batched(examples)),
        allows_unlabelled_ ? "the layers before the loss" : "the output layer's n_out"));
  }
  if (are_class_ids(labels)) check_class_ids(labels, outputs_, allows_unlabelled_);
}

bool Task::is_labelled(TensorView labels, Index position) const {
  const bool may_lack_label = allows_unlabelled_ && (is_binary() || are_class_ids(labels));
  return !may_lack_label || labels.at(position) != unlabelled;
}

void Task::targets(TensorView labels, DType dtype, Tensor& result) const {
  result.resize(outputs_.batched(labels.shape()[0]), dtype);
  if (!are_class_ids(labels)) {
    cast_values(labels, dtype, result.bytes().data());
    return;
  }
  const Index area = positions();
  const Index example_size = outputs_.elements();
  with_float_type(dtype, [&]<class T>() {
    const std::span<T> values = result.values<T>();
    std::ranges::fill(values, T{0});
    with_type(labels.dtype(), [&]<class Id>() {
      const std::span<const Id> ids = labels.values<Id>();
      for (Index i = 0; i < std::ssize(ids); ++i) {
        const auto id = static_cast<Index>(ids[i]);
        if (id >= 0) values[i / area * example_size + id * area + i % area] = 1;
      }
    });
  });
}

bool Task::has_several_or_no_classes(TensorView targets) const {
  const Index area = positions();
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
