#include "nn/model/class_balance.hpp"

#include <algorithm>
#include <numeric>

#include <lamina/error.hpp>
#include <lamina/layers/output.hpp>
#include "nn/plan/graph.hpp"
#include "nn/runtime/batch_view.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {
namespace {

/// Adds the labels of the first `real` positions of one example to the counts of the classes.
void count_example_labels(TensorView labels, bool are_ids, Index real, std::span<double> counts) {
  const Index area = labels.size() / (are_ids ? 1 : std::ssize(counts));
  for (Index position = 0; position < std::min(real, area); ++position) {
    if (are_ids) {
      const double id = labels.at(position);
      if (id >= 0 && id < static_cast<double>(counts.size())) ++counts[static_cast<Index>(id)];
      continue;
    }
    for (Index id = 0; id < std::ssize(counts); ++id) counts[id] += labels.at(id * area + position);
  }
}

std::vector<double> count_class_labels(const Graph& graph, DataSetIterator& batches) {
  const Task task = graph.task();
  const auto& steps_of_outputs = graph.layers().back().output_steps;
  std::vector<double> counts(task.channels());
  std::vector<Index> lengths;
  batches.reset(0);
  for (DataSet batch; batches.next(batch);) {
    const BatchView view(batch);
    const TensorView labels = batch.labels;
    const bool is_padded = steps_of_outputs && view.lengths;
    if (is_padded) read_lengths(graph, view, lengths);
    for (Index n = 0; n < batch.size(); ++n) {
      const Index real =
          steps_of_outputs && is_padded ? (*steps_of_outputs)(lengths[n]) : labels.size();
      count_example_labels(labels.rows(n, 1), task.are_class_ids(labels), real, counts);
    }
  }
  return counts;
}

}  // namespace

bool balances_classes(const NetworkConfig& network) {
  if (network.layers.empty()) return false;
  const LayerConfig& last = network.layers.back().config;
  if (const auto* output = last.get_if<Output>()) return output->balances_classes;
  const auto* loss = last.get_if<LossLayer>();
  return loss != nullptr && loss->balances_classes;
}

void set_class_weights(NetworkConfig& network, const std::vector<double>& weights) {
  const auto set = [&](auto* settings) {
    if (settings == nullptr) return;
    settings->class_weights = weights;
    settings->balances_classes = false;
  };
  LayerConfig& last = network.layers.back().config;
  set(last.get_if<Output>());
  set(last.get_if<LossLayer>());
}

std::vector<Index> balance_classes(NetworkConfig& network, DataSetIterator& batches) {
  const std::vector<double> counts = count_class_labels(Graph(network), batches);
  const double labels = std::accumulate(counts.begin(), counts.end(), 0.0);
  const auto classes =
      static_cast<double>(std::ranges::count_if(counts, [](double count) { return count > 0; }));
  std::vector<double> weights(counts.size(), 1);
  std::vector<Index> absent;
  for (Index id = 0; id < std::ssize(counts); ++id) {
    if (counts[id] > 0) {
      weights[id] = labels / (classes * counts[id]);
    } else {
      absent.push_back(id);
    }
  }
  set_class_weights(network, weights);
  return absent;
}

void require_counted_classes(const Graph& graph) {
  if (const auto& loss = graph.layers().back().loss; !loss || !loss->balances_classes) return;
  throw InputError(
      "network.layers: class_weights is \"balanced\", which only a run of a whole config counts "
      "from its data.train; give the numbers");
}

}  // namespace lamina
