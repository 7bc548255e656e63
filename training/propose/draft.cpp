#include "training/propose/draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <lamina/summary.hpp>
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "loaders/names.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/overrides.hpp"

namespace lamina::training {
namespace {

namespace fs = std::filesystem;

std::vector<Index> counts_of(const std::vector<Index>& labels) {
  std::vector<Index> counts(std::ranges::max(labels) + 1);
  for (const Index label : labels) ++counts[label];
  return counts;
}

}  // namespace

Json Draft::to_json(const ProposeOptions& options) const {
  return with_overrides({{"format_version", config_version},
                         {"network", network},
                         {"data", data},
                         {"training", training}},
                        options.overrides);
}

Config Draft::to_config(const ProposeOptions& options) const {
  const Json json = to_json(options);
  Config config =
      naming("overrides", [&] { return parse_config(json, options.out.parent_path()); });
  if (config.network.input.rank() == 0) config.network.input = input;
  return config;
}

void Draft::add_classes(const std::vector<std::string>& names, const std::vector<Index>& labels) {
  constexpr std::size_t most_shown = 30;
  const std::vector<Index> counts = counts_of(labels);
  const NameIndex places(names);
  std::vector<std::string> sorted = names;
  sort_classes(sorted);
  Table table({"class", ">examples"});
  for (std::size_t id = 0; id < sorted.size(); ++id) {
    const Index count = counts[places.find(sorted[id]).value_or(0)];
    findings["counts"].push_back(count);
    if (id < most_shown) table.add({sorted[id], std::to_string(count)});
  }
  findings["classes"] = sorted;
  lines.push_back(fmt::format("{} classes:\n{}", names.size(), table.to_text()));
  if (names.size() > most_shown)
    lines.push_back(fmt::format("and {} more", names.size() - most_shown));
  const auto [least, most] = std::ranges::minmax_element(counts);
  if (*most < 3 * *least) return;
  lines.push_back(
      fmt::format("imbalance: {} has {} examples and {} has {}; look at each class's recall, and "
                  "consider {}\"balanced\" as the output layer's class_weights",
                  printable(in_quotes(names[most - counts.begin()])), *most,
                  printable(in_quotes(names[least - counts.begin()])), *least,
                  names.size() == 2 ? R"("f1" as training.threshold_by, or )" : ""));
}

void Draft::choose_split(const std::vector<Index>& strata) {
  const double fraction = strata.size() < 10'000 ? 0.2 : strata.size() < 40'000 ? 0.1 : 0.05;
  if (std::llround(fraction * static_cast<double>(std::ranges::max(counts_of(strata)))) > 0) {
    data["validation"] = {{"type", "split"}, {"fraction", fraction}};
  }
}

void Draft::report_validation(const std::optional<DataSource>& validation) {
  if (!validation) {
    lines.emplace_back("validation: none, because there are too few examples");
  } else if (validation->type == DataFormat::split) {
    lines.push_back(fmt::format("validation: {:.3g}% of the examples, held out of training",
                                100 * validation->fraction));
  } else {
    lines.push_back(fmt::format("validation: {}", printable(validation->path.string())));
  }
}

void Draft::add_split(const std::vector<Index>& strata) {
  choose_split(strata);
  std::optional<DataSource> split;
  if (data.contains("validation")) {
    split = {.type = DataFormat::split, .fraction = data["validation"]["fraction"].get<double>()};
  }
  report_validation(split);
}

void Draft::set_training(Index examples, Index batch_size, Index epochs) {
  training = {{"batch_size", batch_size}, {"epochs", epochs}};
  workload.training = examples;
  // A checkpoint waits for the disk, which takes longer than a small table's epoch.
  if (constexpr Index steps = 1000; examples < steps * batch_size) {
    training["checkpoint_every"] = steps;
  }
}

double rounded(double value) { return parse_json(fmt::format("{:.1e}", value)).get<double>(); }

Json output_layer(Index outputs, bool is_regression, double l2) {
  Json output{{"type", "output"}, {"n_out", outputs}};
  if (l2 > 0) output["l2"] = rounded(l2);
  if (is_regression) output.update({{"activation", "identity"}, {"loss", "mse"}});
  return output;
}

double training_flops(Json network, const Shape& input) {
  network["input"] = std::vector(input.begin(), input.end());
  double forward = 0;
  for (const LayerSummary& layer : layer_summaries(NetworkConfig::from_json(dump_json(network)))) {
    forward += layer.flops;
  }
  return 3 * forward;
}

Index warmup_for(Index batches, Index epochs) {
  return std::min<Index>(epochs * batches / 20, 200);
}

Json updater_for(Index batches, Index epochs, double rate) {
  return {{"type", "adam"},
          {"learning_rate",
           {{"type", "cosine"},
            {"unit", "epoch"},
            {"initial", rate},
            {"final", 0.00001},
            {"warmup_iterations", warmup_for(batches, epochs)}}}};
}

std::string path_in_config(const fs::path& path, const ProposeOptions& options) {
  if (path.is_absolute() || options.out.empty()) return path.string();
  return fs::proximate(path, fs::absolute(options.out).parent_path()).string();
}

DataConfig overridden_data(const Json& data, const ProposeOptions& options) {
  const Json json = with_overrides({{"data", data}}, options.overrides);
  auto config = naming("overrides", [&] { return read_fields<DataConfig>(json["data"], "data"); });
  anchor_paths(config, options.out.parent_path());
  return config;
}

}  // namespace lamina::training
