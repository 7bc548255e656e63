#include "nn/runtime/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "layers/losses/loss.hpp"
#include "nn/tasks/task.hpp"

namespace lamina {
namespace {

/// Flat rows fit any network, and anything fits a flat network. Images must agree on their sizes,
/// apart from axes of 1, because [H, W, C] has as many values as [C, H, W] and means something
/// else.
bool fits(const Shape& example, const Shape& input) {
  if (example.elements() != input.elements()) return false;
  if (example.rank() <= 1 || input.rank() == 1) return true;
  const Index* wanted = input.begin();
  for (const Index size : example) {
    if (size == 1) continue;
    wanted = std::find_if(wanted, input.end(), [](Index other) { return other != 1; });
    if (*wanted++ != size) return false;
  }
  return true;
}

std::string_view remedy(const Shape& features, const Shape& input) {
  if (features == input) return "give a single example a first axis of 1";
  if (input.rank() == 3 && features.rank() == 4 &&
      features.example() == Shape{input[1], input[2], input[0]}) {
    return "move the channels first, as with transpose(0, 3, 1, 2) in NumPy";
  }
  return "change the data or network.input";
}

/// For a single output, [N] holds targets too: numbers, or 0 and 1 for two classes.
bool are_targets(const Shape& labels, Index classes) {
  return labels.rank() == 2 ? labels[1] == classes : labels.rank() == 1 && classes == 1;
}

void check_class_ids(TensorView ids, Index classes) {
  for (Index i = 0; i < ids.size(); ++i) {
    const double id = ids.at(i);
    if (id >= 0 && id < static_cast<double>(classes) && id == std::floor(id)) continue;
    throw InputError(fmt::format(
        "the label of example {} is {}, but class ids are whole numbers from 0 to {}; renumber the "
        "labels from 0, or change the output layer's n_out",
        i, id, classes - 1));
  }
}

void check_probabilities(TensorView targets) {
  for (Index i = 0; i < targets.size(); ++i) {
    if (targets.at(i) >= 0 && targets.at(i) <= 1) continue;
    throw InputError(fmt::format(
        "the label of example {} is {}, but one output with a cross-entropy loss takes 0 to 1; "
        "give the output layer an n_out for each class, or the loss \"mse\" for numbers",
        i, targets.at(i)));
  }
}

/// Into the first rows of `targets`.
void write_targets(TensorView labels, Index classes, Tensor& targets) {
  if (are_targets(labels.shape(), classes)) {
    cast_values(labels, targets.dtype(), targets.bytes().data());
    return;
  }
  with_float_type(targets.dtype(), [&]<class T>() {
    const std::span<T> values = targets.values<T>();
    std::ranges::fill(values, T{0});
    for (Index n = 0; n < labels.shape()[0]; ++n) {
      values[n * classes + class_of(labels, classes, n)] = 1;
    }
  });
}

}  // namespace

Index check_features(const Shape& input, TensorView features) {
  const Shape& shape = features.shape();
  if (shape.rank() > 0 && shape[0] == 0)
    throw InputError("there are no examples; give at least one");
  if (shape.rank() == 0 || !fits(shape.example(), input)) {
    throw InputError(fmt::format("the features are {}, but the network takes [N, {}; {}",
                                 to_string(shape), to_string(input).substr(1),
                                 remedy(shape, input)));
  }
  return shape[0];
}

void check_labels(Index examples, Index classes, TensorView labels) {
  const Shape& shape = labels.shape();
  if (shape.rank() == 0 || shape[0] != examples) {
    throw InputError(fmt::format(
        "the labels are {}, but the features hold {} examples; give one label for each example",
        to_string(shape), examples));
  }
  if (are_targets(shape, classes)) return;
  if (shape.elements() != examples) {
    throw InputError(fmt::format(
        "the labels are {0}, but the network takes class ids of [{1}] or targets of [{1}, {2}]; "
        "change the labels or the output layer's n_out",
        to_string(shape), examples, classes));
  }
  check_class_ids(labels, classes);
}

void check_files(const Graph& graph, const DataSet& data, const std::filesystem::path& features,
                 const std::filesystem::path& labels) {
  const Index examples =
      naming(features.string(), [&] { return check_features(graph.input(), data.features); });
  naming(labels.string(), [&] {
    check_labels(examples, graph.classes(), data.labels);
    if (graph.classes() == 1 && output_layer(graph.config()).loss != Loss::mse) {
      check_probabilities(data.labels);
    }
  });
}

TensorView stage_features(TensorView features, DType dtype, Tensor& staging) {
  if (features.dtype() == dtype) return features;
  staging.resize(features.shape(), dtype);
  cast_values(features, dtype, staging.bytes().data(), features.dtype() == DType::uint8 ? 255 : 1);
  return staging;
}

void stage_targets(TensorView labels, Index classes, DType dtype, Tensor& targets) {
  targets.resize({labels.shape()[0], classes}, dtype);
  write_targets(labels, classes, targets);
}

void stage_loss_inputs(TensorView labels, const Layer& output, DType dtype, Tensor& inputs) {
  inputs.resize(loss_inputs_shape(output, labels.shape()[0]), dtype);
  write_targets(labels, output.output_shape[0], inputs);
  finish_loss_inputs(output, inputs);
}

double mean_of(TensorView losses) {
  double sum = 0;
  for (Index n = 0; n < losses.size(); ++n) sum += losses.at(n);
  return sum / static_cast<double>(losses.size());
}

/// The first position of the largest value in one row of [N, classes].
static Index top_class(TensorView rows, Index example) {
  return with_type(rows.dtype(), [&]<class T>() -> Index {
    const std::span<const T> row = rows.rows(example, 1).values<T>();
    return std::ranges::max_element(row) - row.begin();
  });
}

Index class_of(TensorView labels, Index classes, Index example) {
  return are_targets(labels.shape(), classes) ? top_class(labels, example)
                                              : static_cast<Index>(labels.at(example));
}

}  // namespace lamina
