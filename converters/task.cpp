#include "converters/task.hpp"

#include <fmt/core.h>

#include "layers/losses/settings.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::converters {
namespace {

TaskKind guess_task(Activation activation, Index channels, Findings& findings) {
  if (activation == Activation::softmax || activation == Activation::sigmoid) {
    return TaskKind::classification;
  }
  // Most classifiers are exported without their softmax, because the loss applied it.
  const bool are_logits = activation == Activation::identity && channels > 1;
  findings.notice_unless_replaced(fmt::format(
      "the network ends in no softmax or sigmoid, so {}; name the task to choose otherwise",
      are_logits      ? fmt::format("its outputs are taken as the logits of {} classes", channels)
      : channels == 1 ? "its output is taken as a number, and its loss is mse"
                      : "its outputs are taken as numbers, and its loss is mse"));
  return are_logits ? TaskKind::classification : TaskKind::regression;
}

}  // namespace

Loss loss_for(Activation activation, Index channels, std::optional<TaskKind> wanted,
              Findings& findings) {
  const TaskKind kind = wanted ? *wanted : guess_task(activation, channels, findings);
  if (kind == TaskKind::regression) return Loss::mse;
  const bool are_logits = activation == Activation::identity;
  const bool is_each_alone = channels == 1 || kind == TaskKind::multi_label;
  if (activation == Activation::sigmoid || (are_logits && is_each_alone)) {
    return Loss::binary_cross_entropy;
  }
  if (wanted && is_each_alone) {
    throw InputError(fmt::format(
        "the task {} needs a sigmoid or logits here, but the network ends in {}; choose another",
        to_string(kind), name_of(activation)));
  }
  return are_logits || activation == Activation::softmax ? Loss::negative_log_likelihood
                                                         : Loss::mse;
}

void settle_task(Model& model, std::optional<TaskKind> wanted) {
  const Graph graph(model.network);
  const Task task = graph.task();
  if (wanted == TaskKind::multi_label && task.is_binary()) wanted = TaskKind::classification;
  // With mse, a softmax or a sigmoid may serve classes, so the first training labels decide.
  const Activation activation = graph.layers().back().activation;
  if (!wanted && !task.gives_probabilities() && activation != Activation::softmax &&
      activation != Activation::sigmoid) {
    wanted = TaskKind::regression;
  }
  model.task = wanted ? task.as(*wanted).kind() : task.kind();
}

}  // namespace lamina::converters
