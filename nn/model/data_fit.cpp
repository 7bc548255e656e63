#include "nn/model/data_fit.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "core/layout.hpp"
#include "data/image_config.hpp"
#include "data/label_coding.hpp"
#include "data/table_config.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {

void check_fit(const ForecastOptions& forecast, const Task& task) {
  if (task.outputs() == Shape{forecast.horizon} && !task.gives_probabilities()) return;
  throw InputError(fmt::format(
      R"(a forecast needs a number for each step of its horizon; end the network with {{"type": )"
      R"("output", "n_out": {}, "activation": "identity", "loss": "mse"}})",
      forecast.horizon));
}

void check_fit(const TextPreprocessing& text, const Graph& graph) {
  const Task task = graph.task();
  if (graph.vocabulary() == 0 || !is_sequence(task.outputs()) ||
      task.kind() != TaskKind::classification || task.is_binary()) {
    throw InputError(
        "plain text needs a network that starts with an embedding, and ends with a \"loss\" layer "
        "over the characters at each step; let lamina init write one");
  }
  if (task.channels() > graph.vocabulary() || std::ssize(text.characters) >= task.channels()) {
    throw InputError(fmt::format(
        "the embedding has {} ids and the loss has {} channels; give both the same number, which "
        "is one more than the characters",
        graph.vocabulary(), task.channels()));
  }
  graph.require_causal();  // any other network could read the character that it is to predict
}

void check_fit(const Preprocessing& preprocessing, const Graph& graph) {
  if (preprocessing.images) check_fit(*preprocessing.images, graph.input());
  if (preprocessing.table) check_fit(*preprocessing.table, graph.input());
  if (preprocessing.table && preprocessing.table->label_scaling &&
      graph.task().gives_probabilities()) {
    throw InputError(
        "preprocessing.table.label_scaling: the network gives probabilities, which have no units; "
        "leave it out");
  }
  if (preprocessing.table && !preprocessing.table->more_labels.empty() &&
      std::ssize(preprocessing.table->more_labels) + 1 != graph.task().outputs().elements()) {
    throw InputError(
        "preprocessing.table.more_labels: expected one for each output after the first");
  }
  if (const auto& table = preprocessing.table;
      table && !LabelCoding(*table, 0).is_linear() &&
      (!table->label_scaling || table->forecast || graph.task().outputs().rank() != 1)) {
    throw InputError(
        "preprocessing.table: label_scale and label_range are for the numeric labels of rows; "
        "leave them out");
  }
  if (preprocessing.text) check_fit(*preprocessing.text, graph);
  if (preprocessing.table && preprocessing.table->forecast) {
    check_fit(preprocessing.table->forecast->window, graph.task());
  }
}

}  // namespace lamina
