#include "training/report/importance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <lamina/summary.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/random.hpp"
#include "loaders/split.hpp"

namespace lamina::training {
namespace {

/// How much is measured. It follows from sizes alone, so the result does not depend on the machine.
struct ImportanceEffort {
  Index examples = 0;
  Index shuffles = 0;
};

ImportanceEffort affordable_effort(const NetworkConfig& network, Index columns, Index available) {
  constexpr double budget_flops = 4e10;
  constexpr Index most_values = Index{1} << 23;
  constexpr Index most_examples = 5000;
  // Examples steady the figures more than shuffles do, so they get the budget first.
  constexpr Index enough_examples = 500;
  constexpr Index fewest_examples = 24;
  const Index values = network.input.elements();
  // Copying the inputs and taking the loss cost about as much time as this.
  double flops = 4000 + 50 * static_cast<double>(values);
  for (const LayerSummary& layer : layer_summaries(network)) flops += layer.flops;
  const auto passes = static_cast<Index>(budget_flops / (flops * static_cast<double>(columns + 1)));
  const Index wanted =
      std::min({available, most_examples, std::max(most_values / values, fewest_examples)});
  const Index shuffles = std::clamp<Index>(passes / std::min(wanted, enough_examples), 2, 5);
  const Index examples = std::min(wanted, passes / shuffles);
  return {examples < std::min(wanted, fewest_examples) ? 0 : examples, shuffles};
}

/// One network's examples, in a batch whose columns can be shuffled.
class ShuffledBatch {
 public:
  ShuffledBatch(const JudgedNetwork& judged, Index count) : network_(judged.network) {
    const auto [examples, ids] = judged.set.selection();
    std::vector<Index> chosen(ids.begin(), ids.end());
    Random(stream_key(0, Stream::shuffle, 0)).shuffle(chosen);
    chosen.resize(count);
    examples->batches_of(std::move(chosen), Share{}, count)->next(batch_);
    original_ = batch_.features;
  }

  [[nodiscard]] double total_loss() const {
    const Tensor losses = network_.losses(batch_);
    double total = 0;
    for (Index n = 0; n < losses.size(); ++n) total += losses.at(n);
    return total;
  }

  /// For each example, the one whose cell it gets, which is never itself.
  [[nodiscard]] std::vector<Index> donors(Index shuffle) const {
    std::vector<Index> order = all_rows(batch_.size());
    Random(stream_key(0, Stream::shuffle, shuffle + 1)).shuffle(order);
    std::vector<Index> donors(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) donors[order[i]] = order[(i + 1) % order.size()];
    return donors;
  }

  [[nodiscard]] double total_loss_with(Range inputs, const std::vector<Index>& donors) {
    copy_inputs(inputs, donors);
    const double total = total_loss();
    copy_inputs(inputs, all_rows(batch_.size()));
    return total;
  }

 private:
  /// A row is a series of one step. A donor of another length is stretched to fit.
  void copy_inputs(Range inputs, const std::vector<Index>& donors) {
    const Index channels = original_.shape()[1];
    const Index steps = original_.shape().example().elements() / channels;
    const auto length_of = [&](Index n) {
      return batch_.lengths.size() == 0 ? steps : static_cast<Index>(batch_.lengths.at(n));
    };
    with_float_type(original_.dtype(), [&]<class T>() {
      const std::span<const T> from = std::as_const(original_).values<T>();
      const std::span<T> to = batch_.features.values<T>();
      for (Index n = 0; n < std::ssize(donors); ++n) {
        const Index length = length_of(n);
        const Index given = length_of(donors[n]);
        for (Index c = inputs.begin; c < inputs.end; ++c) {
          const T* source = &from[(donors[n] * channels + c) * steps];
          T* target = &to[(n * channels + c) * steps];
          for (Index t = 0; t < length; ++t) target[t] = source[t * given / length];
        }
      }
    });
  }

  const MultiLayerNetwork& network_;
  DataSet batch_;
  Tensor original_;
};

/// Sums over the examples of all networks.
struct LossTotals {
  Index examples = 0;
  double loss = 0;
  /// For each column and each shuffle.
  std::vector<std::vector<double>> rises{};

  /// Returns false if it was stopped.
  bool add(ShuffledBatch batch, const TablePreprocessing& table,
           const std::function<bool()>& wants_to_stop) {
    const double plain = batch.total_loss();
    loss += plain;
    for (Index shuffle = 0; shuffle < std::ssize(rises.front()); ++shuffle) {
      const std::vector<Index> donors = batch.donors(shuffle);
      Range inputs{0, 0};
      for (std::size_t column = 0; column < rises.size(); ++column) {
        if (wants_to_stop()) return false;
        inputs = {inputs.end, inputs.end + table.columns[column].width()};
        rises[column][shuffle] += batch.total_loss_with(inputs, donors) - plain;
      }
    }
    return true;
  }

  [[nodiscard]] ColumnImportance of(std::size_t column, const std::string& name) const {
    const std::vector<double>& totals = rises[column];
    const auto shuffles = static_cast<double>(totals.size());
    const double mean = std::accumulate(totals.begin(), totals.end(), 0.0) / shuffles;
    double squares = 0;
    for (const double total : totals) squares += (total - mean) * (total - mean);
    const auto count = static_cast<double>(examples);
    return {name, mean / count, std::sqrt(squares / (shuffles - 1)) / count};
  }
};

}  // namespace

std::optional<Importance> measure_importance(const std::optional<TablePreprocessing>& table,
                                             std::span<const JudgedNetwork> networks,
                                             const std::function<bool()>& wants_to_stop) {
  if (!table || table->forecast || table->columns.size() < 2) return std::nullopt;
  // The caller's own batches have no selection, and need not hold the table's columns.
  const auto count_of = [](const JudgedNetwork& one) {
    return std::ssize(one.set.selection().ids);
  };
  Index available = 0;
  for (const JudgedNetwork& one : networks) available += count_of(one) > 1 ? count_of(one) : 0;
  if (available == 0) return std::nullopt;
  const ImportanceEffort effort =
      affordable_effort(networks.front().network.config(), std::ssize(table->columns), available);
  if (effort.examples == 0) return Importance{};

  LossTotals totals{.rises = {table->columns.size(), std::vector<double>(effort.shuffles)}};
  for (const JudgedNetwork& one : networks) {
    if (count_of(one) < 2) continue;
    const Index count = std::max<Index>(ceil_div(count_of(one) * effort.examples, available), 2);
    totals.examples += count;
    if (!totals.add(ShuffledBatch(one, count), *table, wants_to_stop)) return std::nullopt;
  }
  Importance importance{.loss = totals.loss / static_cast<double>(totals.examples),
                        .examples = totals.examples,
                        .shuffles = effort.shuffles};
  for (std::size_t column = 0; column < table->columns.size(); ++column) {
    importance.columns.push_back(totals.of(column, table->columns[column].name));
    if (!std::isfinite(importance.columns.back().spread)) return std::nullopt;
  }
  std::ranges::sort(importance.columns, [](const auto& left, const auto& right) {
    return left.rise != right.rise ? left.rise > right.rise : left.name < right.name;
  });
  return importance;
}

}  // namespace lamina::training
