#include "nn/runtime/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "nn/runtime/execution.hpp"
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

std::string_view remedy(const Shape& features, const Shape& input) {
  if (features == input) return "give a single example a first axis of 1";
  if (input.rank() == 3 && features.rank() == 4 &&
      features.example() == Shape{input[1], input[2], input[0]}) {
    return "move the channels first, as with transpose(0, 3, 1, 2) in NumPy";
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
  for (Index i = 0; i < std::ssize(targets); ++i) {
    const double smooth = std::lerp(double{targets[i]}, even_odds, loss.label_smoothing);
    targets[i] =
        static_cast<T>(is_likelihood ? smooth * class_weights[i / area % channels] : smooth);
  }
}

/// Shares one example's weight out among its labelled positions.
template <class T>
void weigh_positions(const Task& task, TensorView labels, Index example, double weight,
                     std::span<T> positions) {
  const Index first = example * std::ssize(positions);
  for (Index p = 0; p < std::ssize(positions); ++p) {
    positions[p] = task.is_labelled(labels, first + p) ? 1 : 0;
  }
  const auto labelled = static_cast<double>(std::ranges::count(positions, T{1}));
  std::ranges::replace(positions, T{1}, static_cast<T>(weight / std::max(labelled, 1.0)));
}

void check_labels(const Task& task, Index examples, TensorView labels) {
  task.check_labels(examples, labels);
  check_probabilities(task, labels);
}

/// Bytes are scaled as features but not as targets, so a picture could never be its own target.
void refuse_unscaled_pixels(const Task& task, TensorView features, TensorView labels) {
  if (features.dtype() != DType::uint8 || !are_byte_targets(task, labels)) return;
  if (!are_pictures(task, features, labels)) return;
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
  return part;
}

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

Index check_batch(const Graph& graph, const BatchView& batch) {
  const Index examples = check_features(graph.input(), batch.features);
  if (batch.labels) {
    check_labels(graph.task(), examples, *batch.labels);
    refuse_unscaled_pixels(graph.task(), batch.features, *batch.labels);
  }
  if (batch.weights) check_weights(examples, *batch.weights);
  return examples;
}

void check_files(const Graph& graph, const DataSet& data, const std::filesystem::path& features,
                 const std::filesystem::path& labels) {
  const Index examples =
      naming(features.string(), [&] { return check_features(graph.input(), data.features); });
  naming(labels.string(), [&] { check_labels(graph.task(), examples, data.labels); });
}

TensorView stage_features(TensorView features, DType dtype, Tensor& staging) {
  if (features.dtype() == dtype) return features;
  staging.resize(features.shape(), dtype);
  cast_values(features, dtype, staging.bytes().data(), features.dtype() == DType::uint8 ? 255 : 1);
  return staging;
}

void LossInputs::stage(const Layer& layer, DType dtype, TensorView labels,
                       const std::optional<TensorView>& example_weights, double factor) {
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
                      of_positions.subspan(n * area, area));
    }
  });
}

void StagedInputs::stage(const Plan& plan, const BatchView& batch, double loss_factor,
                         const std::optional<TensorView>& output_gradient) {
  const bool stay_bytes =
      batch.features.dtype() == DType::uint8 && pixel_device_of(plan) != nullptr;
  features_ =
      stay_bytes ? batch.features : stage_features(batch.features, plan.dtype, cast_features_);
  output_gradient_ = output_gradient;
  if (!plan.key.loss) return;
  loss_.stage(plan.graph->layers().back(), plan.dtype, batch.labels.value(), batch.weights,
              loss_factor);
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
