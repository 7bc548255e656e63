// A task's kind, and the meaning of its outputs.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/error.hpp>
#include <lamina/layers/output.hpp>
#include <lamina/tensor_ops.hpp>
#include "core/limits.hpp"
#include "layers/builtin/reference_maths.hpp"
#include "layers/losses/settings.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/input_kind.hpp"
#include "nn/plan/graph.hpp"
#include "nn/tasks/task_of.hpp"

namespace lamina {
namespace {

Shape flat_outputs(Index count, Index least) {
  if (count >= least && count <= limits::outputs) return {count};
  throw InputError(fmt::format("this task cannot have {} outputs; give {} to {}", count, least,
                               limits::outputs));
}

/// A network with an input, and the outputs that this one will have once the data decides its own.
NetworkConfig with_any_input(NetworkConfig network) {
  network.input = {1};
  if (!has_sequence_layers(network)) return network;
  if (const LayerConfig& last = network.layers.back().config; last.get_if<Output>() != nullptr) {
    // The layers before it may need certain sizes, and its outputs do not depend on them.
    network.layers = std::vector{LayerEntry{.config = last}};
    network.frozen_through.clear();
    network.truncated_backprop = 0;
    return network;
  }
  constexpr Index steps = 1024;
  network.input = takes_ids(network) ? Shape{steps} : Shape{1, steps};
  return network;
}

}  // namespace

std::span<const std::string_view> names_of(TaskKind /*kind*/) {
  static constexpr std::string_view names[] = {"classification", "multi_label", "regression"};
  return names;
}

std::string_view to_string(TaskKind kind) { return name_of(kind); }

Task::Task(const Shape& outputs, std::optional<Loss> loss) : outputs_(outputs), loss_(loss) {
  if (loss == Loss::negative_log_likelihood || is_binary()) {
    kind_ = TaskKind::classification;
  } else if (channels() == 1) {
    kind_ = TaskKind::regression;
  }
}

Task detail::TaskFactory::make(const Layer& last) {
  const LossSpec& loss = last.loss.value();
  Task task(last.output_shape, loss.kind);
  task.gives_logits_ = task.gives_probabilities() && last.activation == Activation::identity;
  task.allows_unlabelled_ = loss.allows_unlabelled;
  return task;
}

Task task_of(const Layer& last) { return detail::TaskFactory::make(last); }

Task::Task(const NetworkConfig& network)
    : Task(Graph(leaves_input_out(network) ? with_any_input(network) : network).task()) {}

Task Task::classification(Index classes) {
  return {flat_outputs(classes, 2), Loss::negative_log_likelihood};
}
Task Task::binary() { return {{1}, Loss::binary_cross_entropy}; }
Task Task::multi_label(Index classes) {
  return Task(flat_outputs(classes, 2), Loss::binary_cross_entropy).as(TaskKind::multi_label);
}
Task Task::regression(Index outputs) {
  return Task(flat_outputs(outputs, 1), Loss::mse).as(TaskKind::regression);
}

bool Task::is_binary() const { return loss_ == Loss::binary_cross_entropy && channels() == 1; }
bool Task::gives_probabilities() const { return loss_ && !measures_error(*loss_); }

Task Task::as(TaskKind kind) const {
  const std::optional<TaskKind> only_kind = Task(outputs_, loss_).kind_;
  const TaskKind other = gives_probabilities() ? TaskKind::multi_label : TaskKind::regression;
  if (only_kind ? kind != *only_kind : kind != TaskKind::classification && kind != other) {
    throw InputError(fmt::format(
        "the task cannot be {} with {} output{} and the loss {}; change the network's last layer",
        to_string(kind), channels(), channels() == 1 ? "" : "s",
        loss_ ? name_of(*loss_) : "that it has"));
  }
  Task settled = *this;
  settled.kind_ = kind;
  return settled;
}

TaskKind Task::kind_for(TensorView labels) const {
  if (kind_ == TaskKind::multi_label || channels() == 1) return kind_.value();
  if (loss_ == Loss::negative_log_likelihood || are_class_ids(labels)) {
    return TaskKind::classification;
  }
  if (loss_ != Loss::binary_cross_entropy) return kind_.value_or(TaskKind::regression);
  return has_several_or_no_classes(labels) ? TaskKind::multi_label : TaskKind::classification;
}

Task Task::settled_by(TensorView labels) const {
  if (kind_) return *this;
  const TaskKind kind = kind_for(labels);
  // One-hot targets settle nothing, because a later example may have several classes.
  return kind == TaskKind::classification && !are_class_ids(labels) ? *this : as(kind);
}

Tensor Task::probabilities(TensorView outputs) const {
  const Shape& shape = outputs.shape();
  const Shape example = shape.rank() == 3 ? outputs_for(shape) : outputs_;
  const bool is_batch = shape.rank() > 0 && shape.example().elements() == example.elements();
  if (!is_batch && outputs.size() != example.elements()) {
    throw InputError(fmt::format("the outputs are {}, but each example should have {}",
                                 to_string(outputs.shape()), to_string(outputs_)));
  }
  Tensor result(outputs, DType::float64);
  if (gives_logits_) {
    reference::activate(default_activation(loss_.value()),
                        {outputs.size() / example.elements(), example},
                        result.values<double>().data());
  }
  return result;
}

bool Task::passes(double output, double threshold) const {
  return output > (gives_logits_ ? std::log(threshold / (1 - threshold)) : threshold);
}

std::vector<RankedClass> Task::best_classes(TensorView outputs, Index count) const {
  if (positions() > 1 || outputs.size() != channels() || count < 1) {
    throw InputError(fmt::format(
        "cannot rank {} classes from outputs of {}; ask for at least 1, from one example's {}",
        count, to_string(outputs.shape()), to_string(Shape{channels()})));
  }
  const Tensor scores = probabilities(outputs);
  std::vector<RankedClass> best;
  if (std::ranges::any_of(scores.values<double>(), [](double x) { return std::isnan(x); })) {
    return best;
  }
  if (is_binary()) {
    best = {{0, 1 - scores.at(0)}, {1, scores.at(0)}};
    if (best[1].score > 0.5) std::swap(best[0], best[1]);
    best.resize(std::min<Index>(count, 2));
    return best;
  }
  // The outputs are ranked, because small probabilities may all round to 0.
  const TopK top =
      top_k({{channels()}, outputs.dtype(), outputs.bytes().data()}, std::min(count, channels()));
  best.reserve(top.indices.size());
  for (const Index id : top.indices.values<Index>()) best.push_back({id, scores.at(id)});
  return best;
}

}  // namespace lamina
