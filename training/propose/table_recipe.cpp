#include "training/propose/table_recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "core/arithmetic.hpp"
#include "core/tune.hpp"
#include "data/label_coding.hpp"

namespace lamina::training {
namespace {

constexpr Index usual_members = 5;

struct LabelMoments {
  double mean = 0;
  double skewness = 0;
};

LabelMoments moments_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double second = 0;
  double third = 0;
  for (const double value : values) mean += value / count;
  for (const double value : values) {
    second += std::pow(value - mean, 2) / count;
    third += std::pow(value - mean, 3) / count;
  }
  return {mean, second > 0 ? third / std::pow(second, 1.5) : 0};
}

// A prediction on another scale falls short of the mean, by an amount that grows with the noise
// there. So a scale is taken only if the trees leave little noise on it.
LabelScale scale_for(const std::vector<double>& labels, const std::vector<TreeInput>& quantities) {
  const auto [least, most] = std::ranges::minmax(labels);
  const LabelMoments plain = moments_of(labels);
  if (least < 0 || !(plain.skewness > 1)) return LabelScale::linear;
  const auto on = [&, range = ColumnRange{least, most}](LabelScale scale) {
    const LabelCoding coding(scale, Scaling{}, range);
    Targets targets{1, labels};
    for (double& value : targets.values) value = coding.apply(value);
    return targets;
  };
  const Targets roots = on(LabelScale::sqrt);
  if (least > 0 && moments_of(roots.values).skewness > 2 &&
      consult_trees(quantities, on(LabelScale::log)).error < 0.4) {
    return LabelScale::log;
  }
  const bool is_near_mean = consult_trees(quantities, roots).error < 0.1 * plain.mean;
  return is_near_mean ? LabelScale::sqrt : LabelScale::linear;
}

Json table_layers(const TableJob& job) {
  const Json hidden{{"type", "dense"}, {"n_out", Index(TUNE("W", 192))}, {"activation", "swish"}};
  // Where the columns settle the label, dropout only blurs it.
  const double rate = std::round(100 * TUNE("DR", 0.25) * std::pow(job.noise, TUNE("DP", 0.75))) / 100;
  const Json dropout{{"type", "dropout"}, {"rate", rate}};
  Json output = output_layer(job.outputs, job.task == TaskKind::regression, 0);
  if (job.task == TaskKind::multi_label) output["loss"] = "binary_cross_entropy";
  // No member is then surer than its rows can make it, and so none can outvote the others.
  if (job.task != TaskKind::regression) {
    output["label_smoothing"] = rounded(std::min(TUNE("LS", 3) / static_cast<double>(job.rows), 0.05));
  }
  if (TUNE("DEPTH", 2) == 3) return Json::array({hidden, dropout, hidden, dropout, hidden, dropout, output});
  return Json::array({hidden, dropout, hidden, dropout, output});
}

}  // namespace

Index members_for(const std::vector<Index>& strata) {
  std::map<Index, Index> sizes;
  for (const Index stratum : strata) ++sizes[stratum];
  const Index alone = std::ranges::count_if(sizes, [](const auto& size) { return size.second == 1; });
  return std::ssize(strata) - alone >= 2 * usual_members ? usual_members : 1;
}

LabelScale choose_label_scale(const LabelledTable& table) {
  const LearntCodes& codes = table.codes();
  const Index count = std::ssize(table.label_columns());
  LabelScale mildest = LabelScale::log;
  for (Index i = 0; i < count && mildest != LabelScale::linear; ++i) {
    std::vector<double> labels;
    labels.reserve(codes.sample.size());
    for (const Index row : codes.sample) labels.push_back(table.numbers()[row * count + i]);
    mildest = std::min(mildest, scale_for(labels, codes.quantities));
  }
  return mildest;
}

void add_table_recipe(Draft& draft, const TableJob& job) {
  // About 40 seconds on two cores, unless that is too few epochs to learn from.
  const double budget = TUNE("BUDGET", 2.5e12);
  constexpr Index least_epochs = 6;
  const Json layers = table_layers(job);
  const Index batch_size = std::clamp<Index>(
      static_cast<Index>(std::bit_floor(static_cast<std::size_t>(job.rows / Index(TUNE("BD", 24))))), 32, Index(TUNE("BMAX", 256)));
  const Index batches = ceil_div(job.rows, batch_size);
  const double epoch_flops = training_flops({{"layers", layers}}, {job.inputs}) *
                             static_cast<double>(job.rows * job.members);
  const Index wanted = std::clamp<Index>(Index(TUNE("STEPN", 3000)) / batches, Index(TUNE("MINEP", 30)), 200);
  const Index epochs = std::clamp(static_cast<Index>(budget / epoch_flops), least_epochs, wanted);
  draft.network = {{"defaults", {{"weight_decay", TUNE("WD", 0.02)}}},
                   {"updater", updater_for(batches, epochs, TUNE("LR", 0.003))},
                   {"layers", layers}};
  draft.network["updater"]["beta2"] = TUNE("B2", 0.99);
  draft.input = {job.inputs};
  draft.set_training(job.rows, batch_size, epochs);
  if (TUNE("EMA", 0) > 0) draft.training["weight_average"] = {{"decay", TUNE("EMA", 0)}};
  if (job.members < 2) return;
  draft.training["members"] = job.members;
  if (job.has_validation) {
    draft.training["early_stopping"] = {{"patience", std::max<Index>(epochs / Index(TUNE("PAT", 4)), 10)}};
  }
  draft.lines.push_back(fmt::format(
      "the model is the mean of {} networks, each at its best epoch (training.members)", job.members));
}

}  // namespace lamina::training
