#include "training/propose/table_trials.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>

#include <lamina/network.hpp>
#include "core/arithmetic.hpp"
#include "core/mean.hpp"
#include "core/random.hpp"
#include "core/throwing_tasks.hpp"
#include "data/label_coding.hpp"
#include "data/rows.hpp"
#include "loaders/split.hpp"
#include "training/propose/trials.hpp"

namespace lamina::training {
namespace {

constexpr Index trial_folds = 5;
constexpr Index trial_steps = 1500;
/// How often a trial looks at its held-out rows, and after how many looks without a gain it ends.
constexpr Index trial_looks = 60;
constexpr Index trial_patience = 15;

using Errors = std::vector<double>;

double sum_of(const Errors& errors) { return std::accumulate(errors.begin(), errors.end(), 0.0); }

/// One design on the encoded rows.
struct DesignTrial {
  TableJob job;
  TablePreprocessing encoding;
  DataSet data;

  [[nodiscard]] Index epochs() const {
    return std::min({ceil_div(trial_steps, job.batches()), Index{300}, job.most_epochs});
  }

  /// Of each held-out row, at the best epoch. It ends early once another trial `has_failed`.
  [[nodiscard]] Errors errors(const std::vector<Index>& folds, Index fold,
                              const std::atomic<bool>& has_failed) const {
    Json json = job.network(epochs());
    json["input"] = Json::array({job.inputs});
    json["seed"] = fold;
    json["updater"]["learning_rate"]["length"] = epochs();
    MultiLayerNetwork network(NetworkConfig::from_json(dump_json(json)),
                              {.helpers = Helpers::cpu, .threads = 1});
    InMemoryIterator batches(part(folds, fold, false), {.batch_size = job.batch_size()});
    const DataSet held_out = part(folds, fold, true);
    Errors best(held_out.size(), std::numeric_limits<double>::infinity());
    const Index stride = ceil_div(epochs(), trial_looks);
    for (Index idle = 0; network.epoch() < epochs() && idle < trial_patience; ++idle) {
      if (has_failed) break;
      network.fit(batches, std::min(stride, epochs() - network.epoch()));
      if (Errors now = errors_of(network, held_out); sum_of(now) < sum_of(best)) {
        best = std::move(now);
        idle = -1;
      }
    }
    return best;
  }

 private:
  [[nodiscard]] DataSet part(const std::vector<Index>& folds, Index fold, bool is_held_out) const {
    return rows_where(data, [&](Index row) { return (folds[row] == fold) == is_held_out; });
  }

  /// Numbers are compared in their own units, as shares of their ranges, since the scales differ.
  [[nodiscard]] Errors errors_of(const MultiLayerNetwork& network, const DataSet& rows) const {
    Errors errors(rows.size());
    const bool are_numbers = job.task == TaskKind::regression;
    const Tensor results = are_numbers ? network.output(rows.features) : network.losses(rows);
    for (Index n = 0; !are_numbers && n < rows.size(); ++n) errors[n] = results.at(n);
    for (Index output = 0; are_numbers && output < job.outputs; ++output) {
      const LabelCoding coding(encoding, output);
      const ColumnRange range = coding.limits().value_or(ColumnRange{});
      const double unit = range.max > range.min ? range.max - range.min : 1;
      for (Index n = 0; n < rows.size(); ++n) {
        const Index at = n * job.outputs + output;
        errors[n] += std::pow(
            (coding.prediction(results.at(at)) - coding.undo(rows.labels.at(at))) / unit, 2);
      }
    }
    return errors;
  }
};

DesignTrial prepare_trial(const TableDesign& design, LabelledTable table, TableJob job,
                          const std::vector<Index>& rows, const std::vector<Index>& groups) {
  table.set_encoding(design.inputs, design.label_scale);
  DesignTrial trial{job, table.learn(rows, groups), {}};
  trial.job.inputs = trial.encoding.width();
  trial.job.leans_linear = design.leans_linear;
  table.features(rows, trial.encoding)
      .gather(all_rows(std::ssize(rows)), DType::float32, trial.data.features);
  trial.data.labels = table.labels(rows, trial.encoding, table.classes());
  return trial;
}

/// Each row's. A group stays in one, and the groups are dealt out in turn.
std::vector<Index> deal_folds(const std::vector<Index>& rows, const std::vector<Index>& groups) {
  std::vector<Index> folds = rows;
  for (Index& row : folds) row = groups.empty() ? row : groups[row];
  std::vector<Index> places = all_rows(std::ranges::max(folds) + 1);
  Random(0).shuffle(places);
  for (Index& fold : folds) fold = places[fold] % trial_folds;
  return folds;
}

/// For each trial, its errors in the first `used` folds. Each fold trains on one thread.
std::vector<Errors> run_trials(const std::vector<DesignTrial>& trials,
                               const std::vector<Index>& folds, Index used, int threads) {
  const Index count = std::ssize(trials);
  std::vector<Errors> parts(count * used);
  run_throwing_tasks(threads, count * used, [&](Index task, const std::atomic<bool>& has_failed) {
    parts[task] = trials[task % count].errors(folds, task / count, has_failed);
  });
  std::vector<Errors> errors(count);
  for (Index task = 0; task < count * used; ++task) {
    std::ranges::copy(parts[task], std::back_inserter(errors[task % count]));
  }
  return errors;
}

/// The mean gain over the same rows, less a share of its standard error.
double sure_gain(const Errors& before, const Errors& after) {
  Mean gain;
  for (std::size_t i = 0; i < before.size(); ++i) gain.add(before[i] - after[i]);
  return gain.value() - 0.5 * gain.error();
}

}  // namespace

TableDesign choose_design(std::span<const TableDesign> designs, const LabelledTable& table,
                          const TableJob& job, const std::vector<Index>& rows,
                          const std::vector<Index>& groups, int threads) {
  constexpr Index least_rows = 100;
  constexpr Index most_rows = 4000;
  constexpr Index enough_held_out = 1500;
  constexpr double most_flops = 5e11;
  const Index count = std::ssize(rows);
  const Index rivals = std::ssize(designs);
  if (rivals < 2 || count < least_rows || count > most_rows) return designs.front();
  const double flops =
      job.flops() * static_cast<double>(rivals * DesignTrial{job, {}, {}}.epochs());
  const Index used = std::min({trial_folds, ceil_div(trial_folds * enough_held_out, count),
                               static_cast<Index>(most_flops / flops)});
  const std::vector<Index> folds = deal_folds(rows, groups);
  const auto is_unfit = [&](Index fold) {
    const Index size = std::ranges::count(folds, fold);
    return size == 0 || size == count;
  };
  if (used == 0 || std::ranges::any_of(all_rows(used), is_unfit)) return designs.front();

  std::vector<DesignTrial> trials;
  for (const TableDesign& design : designs)
    trials.push_back(prepare_trial(design, table, job, rows, groups));
  const std::vector<Errors> errors = run_trials(trials, folds, used, threads);
  Index best = 0;
  for (Index rival = 1; rival < rivals; ++rival) {
    if (sure_gain(errors[0], errors[rival]) > 0 && sum_of(errors[rival]) < sum_of(errors[best]))
      best = rival;
  }
  return designs[best];
}

}  // namespace lamina::training
