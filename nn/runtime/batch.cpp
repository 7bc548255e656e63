#include "nn/runtime/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "nn/runtime/execution.hpp"
#include "nn/runtime/sequences.hpp"
#include "nn/tasks/task_of.hpp"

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

/// Sequences may have any number of steps, unless a layer needs its own.
bool fits_at_its_length(const Shape& example, const Graph& graph) {
  if (graph.steps() == 0 || graph.first_reaching(StepReach::fixed_steps) != nullptr) return false;
  const Shape& input = graph.input();
  return example.rank() == input.rank() && example.elements() > 0 &&
         (input.rank() == 1 || example[0] == input[0]);
}

std::string_view remedy(const Shape& features, const Shape& input) {
  if (features == input) return "give a single example a first axis of 1";
  if (input.rank() == 3 && features.rank() == 4 &&
      features.example() == Shape{input[1], input[2], input[0]}) {
    return "move the channels first, as with transpose(0, 3, 1, 2) in NumPy";
  }
  if (is_sequence(input) && features.rank() == 3 && features[2] == input[0]) {
    return "move the channels first, as with transpose(0, 2, 1) in NumPy";
  }
  if (is_sequence(input) && input[0] == 1 && features.rank() == 2) {
    return "give sequences of another length an axis for their channel, as with x[:, None] in "
           "NumPy";
  }
  return "change the data or network.input";
}

void check_weights(Index examples, TensorView weights) {
  if (weights.shape() != Shape{examples}) {
    throw InputError(
        fmt::format("the weights are {}, but should be [{}]; give one for each example",
                    to_string(weights.shape()), examples));
  }
  for (Index n = 0; n < examples; ++n) {
    if (std::isfinite(weights.at(n))) continue;
    throw InputError(
        fmt::format("the weight of example {} is {}; give a finite number", n, weights.at(n)));
  }
}

template <class T>
void smooth_and_weigh(const LossSpec& loss, const Task& task, std::span<T> targets,
                      std::span<const T> class_weights) {
  if (loss.label_smoothing == 0 && loss.class_weights.empty()) return;
  const bool is_likelihood = loss.kind == Loss::negative_log_likelihood;
  const Index channels = task.channels();
  const Index area = task.positions();
  const double even_odds = 1 / static_cast<double>(is_likelihood ? channels : 2);
  const auto smoothed = [&](double target) {
    return std::lerp(target, even_odds, loss.label_smoothing);
  };
  const double zero = smoothed(0);  // most of a mask's targets, and std::lerp is slow
  for (Index plane = 0; plane * area < std::ssize(targets); ++plane) {
    const std::span<T> values = targets.subspan(plane * area, area);
    const double weight = is_likelihood ? class_weights[plane % channels] : 1;
    for (T& target : values) {
      target = static_cast<T>((target == 0 ? zero : smoothed(target)) * weight);
    }
  }
}

/// Shares one example's weight out among its labelled positions.
template <class T>
void weigh_positions(const Task& task, TensorView labels, Index example, double weight,
                     Index length, std::span<T> positions) {
  const Index first = example * std::ssize(positions);
  for (Index p = 0; p < std::ssize(positions); ++p) {
    positions[p] = p < length && task.is_labelled(labels, first + p) ? 1 : 0;
  }
  const auto labelled = static_cast<double>(std::ranges::count(positions, T{1}));
  std::ranges::replace(positions, T{1}, static_cast<T>(weight / std::max(labelled, 1.0)));
}

void check_labels(const Graph& graph, const BatchView& batch) {
  const Layer& last = graph.layers().back();
  const Shape outputs = output_shape_at(last, steps_of(graph, batch.features));
  const auto labelled = [&](Index example) {
    if (!batch.lengths || !last.output_steps) return pixels_of(outputs);
    return (*last.output_steps)(static_cast<Index>(batch.lengths->at(example)));
  };
  check_labels_of(graph.task(), outputs.batched(batch.features.shape()[0]), batch.labels.value(),
                  std::cref(labelled));
}

/// Bytes are scaled as features but not as targets, so a picture could never be its own target.
void refuse_unscaled_pixels(const Graph& graph, const BatchView& batch) {
  const Task task = graph.task();
  const TensorView labels = batch.labels.value();
  if (batch.features.dtype() != DType::uint8 || graph.vocabulary() > 0) return;
  if (!are_byte_targets(task, labels) || !are_pictures(task, batch.features, labels)) return;
  if (batch.lengths && !are_byte_targets(task, labels_without_padding(graph, batch))) return;
  throw InputError(
      "the features and the targets are both bytes, but only features are scaled to [0, 1]; give "
      "the targets as floating-point values, divided by 255 if they are pixels");
}

}  // namespace

bool are_byte_targets(const Task& task, TensorView labels) {
  return labels.dtype() == DType::uint8 && labels.size() > 0 && !task.are_class_ids(labels) &&
         std::ranges::max(labels.values<std::uint8_t>()) > 1;
}

bool are_pictures(const Task& task, TensorView features, TensorView targets) {
  return task.positions() > 1 || targets.size() == features.size();
}

BatchView::BatchView(const DataSet& data) : features(data.features), labels(data.labels) {
  if (data.weights.size() > 0) weights = data.weights;
  if (data.lengths.size() > 0) lengths = data.lengths;
}

bool BatchView::is_empty() const {
  const auto has_no_rows = [](TensorView part) {
    return part.shape().rank() > 0 && part.shape()[0] == 0;
  };
  return has_no_rows(features) && (!labels || has_no_rows(*labels));
}

BatchView BatchView::rows(Range range) const {
  BatchView part(features.rows(range.begin, range.size()));
  if (labels) part.labels = labels->rows(range.begin, range.size());
  if (weights) part.weights = weights->rows(range.begin, range.size());
  if (lengths) part.lengths = lengths->rows(range.begin, range.size());
  return part;
}

Index check_features(const Graph& graph, TensorView features) {
  const Shape& input = graph.input();
  const Shape& shape = features.shape();
  if (shape.rank() > 0 && shape[0] == 0)
    throw InputError("there are no examples; give at least one");
  if (shape.rank() == 0 ||
      (!fits(shape.example(), input) && !fits_at_its_length(shape.example(), graph))) {
    throw InputError(fmt::format("the features are {}, but the network takes [N, {}; {}",
                                 to_string(shape), to_string(input).substr(1),
                                 remedy(shape, input)));
  }
  return shape[0];
}

Index check_batch(const Graph& graph, const BatchView& batch) {
  const Index examples = check_features(graph, batch.features);
  check_lengths(graph, batch);
  check_ids(graph, batch);
  if (batch.labels) {
    check_labels(graph, batch);
    refuse_unscaled_pixels(graph, batch);
  }
  if (batch.weights) check_weights(examples, *batch.weights);
  return examples;
}

Index check_files(const Graph& graph, const BatchView& batch, const DataSource& files) {
  const std::string features = files.features.string();
  const Index examples = naming(features, [&] { return check_features(graph, batch.features); });
  naming(batch.lengths ? files.lengths.string() : features, [&] { check_lengths(graph, batch); });
  naming(features, [&] { check_ids(graph, batch); });
  if (batch.labels) naming(files.labels.string(), [&] { check_labels(graph, batch); });
  return examples;
}

TensorView stage_features(TensorView features, DType dtype, Tensor& staging) {
  if (features.dtype() == dtype) return features;
  staging.resize(features.shape(), dtype);
  cast_values(features, dtype, staging.bytes().data(), features.dtype() == DType::uint8 ? 255 : 1);
  return staging;
}

void LossInputs::stage(const Layer& layer, DType dtype, TensorView labels,
                       const std::optional<TensorView>& example_weights, double factor,
                       const Index* lengths) {
  const LossSpec& loss = layer.loss.value();
  const Task task = task_of(layer);
  const Index examples = labels.shape()[0];
  const Index area = task.positions();
  task.targets(labels, dtype, targets);
  weights.resize({examples, area}, dtype);
  class_weights.resize({task.channels()}, dtype);
  with_float_type(dtype, [&]<class T>() {
    const std::span<T> of_classes = class_weights.values<T>();
    std::ranges::fill(of_classes, T{1});
    std::ranges::copy(loss.class_weights, of_classes.begin());
    smooth_and_weigh<T>(loss, task, targets.values<T>(), of_classes);
    const std::span<T> of_positions = weights.values<T>();
    for (Index n = 0; n < examples; ++n) {
      weigh_positions(task, labels, n, example_weights ? factor * example_weights->at(n) : factor,
                      output_lengths(layer, lengths)[n], of_positions.subspan(n * area, area));
    }
  });
}

void StagedInputs::stage(const Plan& plan, const BatchView& batch, double loss_factor,
                         const std::optional<TensorView>& output_gradient) {
  const Graph& graph = *plan.graph;
  const Layer& last = graph.layers().back();
  stage_lengths(graph, batch);
  const bool are_ids = graph.vocabulary() > 0;
  const bool stay_bytes =
      batch.features.dtype() == DType::uint8 && pixel_device_of(plan) != nullptr;
  const TensorView values = are_ids || stay_bytes
                                ? batch.features
                                : stage_features(batch.features, plan.dtype, cast_features_);
  features_ = fit_steps(values, graph.layers().front().input_steps.front(),
                        are_ids ? DType::int64 : values.dtype(), fitted_features_);
  output_gradient_.reset();
  if (output_gradient) {
    output_gradient_ =
        fit_steps(*output_gradient, last.output_steps, output_gradient->dtype(), fitted_gradient_);
  }
  if (!plan.key.loss) return;
  const TensorView labels = batch.labels.value();
  loss_.stage(last, plan.dtype,
              fit_steps(labels, last.output_steps, labels.dtype(), fitted_labels_), batch.weights,
              loss_factor, lengths_.empty() ? nullptr : lengths_.data());
}

void StagedInputs::stage_lengths(const Graph& graph, const BatchView& batch) {
  given_steps_ = steps_of(graph, batch.features);
  planned_steps_ = graph.steps();
  lengths_.clear();
  if (is_plain(graph, batch)) return;
  read_lengths(graph, batch, lengths_);
  if (std::ranges::min(lengths_) == planned_steps_) lengths_.clear();
}

TensorView StagedInputs::fit_steps(TensorView given, const std::optional<StepMap>& map, DType dtype,
                                   Tensor& staging) const {
  if (!map || (lengths_.empty() && given_steps_ == planned_steps_ && given.dtype() == dtype)) {
    return given;
  }
  const Lengths real{lengths_.empty() ? nullptr : lengths_.data(), *map, (*map)(planned_steps_)};
  copy_steps(given, {(*map)(given_steps_), real}, dtype, staging, real.steps);
  return staging;
}

TensorView StagedInputs::operator[](PlanInput::Role role) const {
  switch (role) {
    case PlanInput::Role::targets: return loss_.targets;
    case PlanInput::Role::weights: return loss_.weights;
    case PlanInput::Role::class_weights: return loss_.class_weights;
    case PlanInput::Role::output_gradient: return output_gradient_.value();
    case PlanInput::Role::features: break;
  }
  return features_.value();
}

Tensor random_features(const Graph& graph, Index examples, Random& random) {
  const Shape shape = graph.input().batched(examples);
  if (graph.vocabulary() == 0) return random.uniform_tensor(shape, graph.dtype());
  return random.class_ids(shape.elements(), graph.vocabulary()).reshape(shape);
}

Tensor random_labels(const Graph& graph, Index examples, Random& random) {
  const Shape shape = graph.output().example().batched(examples);
  return random.class_ids(shape.elements(), graph.output()[0]).reshape(shape);
}

double mean_of(TensorView losses) {
  double sum = 0;
  for (Index n = 0; n < losses.size(); ++n) sum += losses.at(n);
  return sum / static_cast<double>(losses.size());
}

}  // namespace lamina
