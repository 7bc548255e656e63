#include "training/propose/table_network.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <lamina/network.hpp>
#include "core/arithmetic.hpp"
#include "data/rows.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {
namespace {

constexpr std::array penalties{100.0, 16.0, 4.0, 1.0};
constexpr Index folds = 4;
constexpr Index enough_held_out = 600;
constexpr Index trial_batch = 32;

/// Every fourth row from `fold` on, or all the others.
DataSet part_of(const DataSet& data, Index fold, bool is_held_out) {
  std::vector<Index> rows;
  for (Index row = 0; row < data.size(); ++row) {
    if ((row % folds == fold) == is_held_out) rows.push_back(row);
  }
  DataSet part;
  gather_rows(data.features, rows, part.features);
  gather_rows(data.labels, rows, part.labels);
  return part;
}

/// Squared errors, for classes too, where one confident mistake would swamp a cross-entropy.
std::vector<double> held_out_errors(const TableNetwork& design, const DataSet& data) {
  std::vector<double> errors;
  for (Index fold = 0; fold < folds && std::ssize(errors) < enough_held_out; ++fold) {
    const DataSet held_out = part_of(data, fold, true);
    const Tensor outputs = trained(design, part_of(data, fold, false)).output(held_out.features);
    for (Index n = 0; n < held_out.size(); ++n) {
      double& error = errors.emplace_back();
      for (Index id = 0; id < design.outputs; ++id) {
        const double label = held_out.labels.at(n);
        const double target = design.is_regression() ? label : std::lround(label) == id ? 1 : 0;
        error += std::pow(outputs.at(n * design.outputs + id) - target, 2);
      }
    }
  }
  return errors;
}

/// The mean gain over the same examples, less one and a half standard errors.
double sure_gain(const std::vector<double>& before, const std::vector<double>& after) {
  const auto count = static_cast<double>(before.size());
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    sum += before[i] - after[i];
    squares += std::pow(before[i] - after[i], 2);
  }
  const double mean = sum / count;
  return mean - 1.5 * std::sqrt(std::max(squares / count - mean * mean, 0.0) / count);
}

}  // namespace

Json TableNetwork::to_json(Index rows, Index batch_size, Index epochs) const {
  const auto count = static_cast<double>(rows);
  const Json hidden{{"type", "dense"},
                    {"n_out", rows < 5000 ? 64 : 128},
                    {"activation", "relu"},
                    {"l2", rounded(penalty / count)}};
  Json last_hidden{{"type", "dense"}, {"name", "hidden"}};
  last_hidden.update(hidden);
  const Json join{{"type", "concat"}, {"inputs", Json::array({"input", "hidden"})}};
  const Json output = output_layer(outputs, is_regression(), output_penalty / count);
  return {{"updater", updater_for(ceil_div(rows, batch_size), epochs, 0.01)},
          {"layers", Json::array({hidden, last_hidden, join, output})}};
}

MultiLayerNetwork trained(const TableNetwork& design, DataSet data) {
  const Index steps = std::clamp<Index>(500'000 / design.features, 50, 2000);
  const Index epochs = std::min<Index>(ceil_div(steps, ceil_div(data.size(), trial_batch)), 300);
  Json json = design.to_json(data.size(), trial_batch, epochs);
  json["input"] = Json::array({design.features});
  json["updater"]["learning_rate"]["length"] = epochs;
  MultiLayerNetwork network(NetworkConfig::from_json(dump_json(json)),
                            {.helpers = Helpers::cpu, .threads = 1});
  InMemoryIterator batches(std::move(data), {.batch_size = trial_batch});
  network.fit(batches, epochs);
  return network;
}

Index rows_for_trials(const TableNetwork& network) {
  return std::clamp<Index>((Index{1} << 24) / network.features, 100, 4000);
}

double choose_penalty(TableNetwork network, const DataSet& rows) {
  if (rows.size() < 5 * folds) return penalties[2];
  network.penalty = penalties.front();
  const std::vector<double> linear = held_out_errors(network, rows);
  double chosen = network.penalty;
  double best_gain = 0;
  for (const double penalty : std::span(penalties).subspan(1)) {
    network.penalty = penalty;
    if (const double gain = sure_gain(linear, held_out_errors(network, rows)); gain > best_gain) {
      chosen = penalty;
      best_gain = gain;
    }
  }
  return chosen;
}

}  // namespace lamina::training
