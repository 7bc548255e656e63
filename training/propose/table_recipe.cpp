#include "training/propose/table_recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "core/arithmetic.hpp"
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
  const auto rows = static_cast<double>(job.rows);
  Json hidden{{"type", "dense"}, {"n_out", 192}, {"activation", "swish"}};
  if (job.leans_linear) hidden["l2"] = rounded(2 / rows);
  // Where the columns settle the label, dropout only blurs it.
  const Json dropout{{"type", "dropout"},
                     {"rate", std::round(25 * std::pow(job.noise, 0.75)) / 100}};
  Json layers = Json::array({hidden, dropout, hidden, dropout});
  if (job.leans_linear) {
    layers.back()["name"] = "hidden";
    layers.push_back({{"type", "concat"}, {"inputs", Json::array({"input", "hidden"})}});
  }
  Json& output = layers.emplace_back(output_layer(job.outputs, job.task == TaskKind::regression,
                                                  job.leans_linear ? 0.3 / rows : 0));
  if (job.task == TaskKind::multi_label) output["loss"] = "binary_cross_entropy";
  // No member is then surer than its rows can make it, and so none can outvote the others.
  if (job.task != TaskKind::regression)
    output["label_smoothing"] = rounded(std::min(3 / rows, 0.05));
  return layers;
}

}  // namespace

Index members_for(const std::vector<Index>& strata) {
  std::map<Index, Index> sizes;
  for (const Index stratum : strata) ++sizes[stratum];
  const Index alone =
      std::ranges::count_if(sizes, [](const auto& size) { return size.second == 1; });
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

Index TableJob::batch_size() const {
  return std::clamp<Index>(static_cast<Index>(std::bit_floor(static_cast<std::size_t>(rows / 24))),
                           32, 256);
}

Index TableJob::batches() const { return ceil_div(rows, batch_size()); }

double TableJob::flops() const {
  return training_flops({{"layers", table_layers(*this)}}, {inputs}) * static_cast<double>(rows);
}

Json TableJob::network(Index epochs) const {
  Json updater = updater_for(batches(), epochs, 0.005);
  updater["beta2"] = 0.99;
  return {{"defaults", {{"weight_decay", 0.02}}},
          {"updater", updater},
          {"layers", table_layers(*this)}};
}

void add_table_recipe(Draft& draft, const TableJob& job) {
  // About 40 seconds on two cores, unless that is too few epochs to learn from.
  constexpr double most_flops = 2.5e12;
  constexpr Index least_epochs = 6;
  const Index wanted =
      std::clamp<Index>(3000 / job.batches(), 30, std::clamp<Index>(3 * job.rows, 50, 500));
  const double affordable = most_flops / job.flops() / static_cast<double>(job.members);
  const Index epochs = std::clamp(static_cast<Index>(affordable), least_epochs, wanted);
  draft.network = job.network(epochs);
  draft.input = {job.inputs};
  draft.set_training(job.rows, job.batch_size(), epochs);
  if (job.members < 2) return;
  draft.training["members"] = job.members;
  if (job.has_validation)
    draft.training["early_stopping"] = {{"patience", std::max<Index>(epochs / 4, 10)}};
  draft.lines.push_back(fmt::format("the model is the mean of {} networks{} (training.members)",
                                    job.members,
                                    job.has_validation ? ", each at its best epoch" : ""));
}

}  // namespace lamina::training
