#include <fmt/core.h>

#include <cmath>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/data.hpp"
#include "cli/launch.hpp"
#include "cli/run/ranks.hpp"
#include "core/files.hpp"
#include "loaders/names.hpp"
#include "loaders/prediction.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::cli {
namespace {

using Names = std::vector<std::string>;

/// By its extension or else its start: a config opens a brace.
bool is_table_file(const std::filesystem::path& path) {
  if (has_table_extension(path)) return true;
  const std::string extension = lower_case(path.extension().string());
  if (std::error_code ignored; extension == ".json" || !is_regular_file(path, ignored))
    return false;
  const std::string start = naming(path.string(), [&] { return InputFile(path).read_up_to(1024); });
  return start.find('{') == std::string::npos && !start.starts_with("\x93NUM");
}

/// The config that DATA is, or one whose test set it is. A table's label is still to be named.
Config config_of(const EvalOptions& options) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(options.data, ignored);
  if (!is_folder && !is_table_file(options.data)) {
    Config config = load_config(options.data, options);
    if (!config.data.train && !config.data.validation && !config.data.test) {
      throw InputError(options.data + ": data: there is none to evaluate; add data.test");
    }
    return config;
  }
  Config config = data_and_runtime_of(options);
  // As `train`, so that a folder with splits gives its test/ or val/.
  config.data.train = {.type = is_folder ? DataFormat::image_folder : DataFormat::csv,
                       .path = options.data};
  return config;
}

void name_label(std::optional<DataSource>& source, const MultiLayerNetwork& model) {
  if (!source || source->type != DataFormat::csv || !source->label.empty()) return;
  source->label = naming(source->path.string(), [&] { return table_of(model).label; });
}

void print_regression(const Evaluation& evaluation, bool as_json) {
  if (as_json) {
    print_json({{"rmse", evaluation.rmse()},
                {"mae", evaluation.mae()},
                {"r2", evaluation.r2()},
                {"score", evaluation.score()},
                {"examples", evaluation.examples()}});
    return;
  }
  print_line(fmt::format(
      "examples: {}\nRMSE:     {:.6g}\nMAE:      {:.6g}\nR2:       {:.4f}\nscore:    {:.4f}",
      evaluation.examples(), evaluation.rmse(), evaluation.mae(), evaluation.r2(),
      evaluation.score()));
}

/// A matrix of more classes than this is nearly all zeros, and would take gigabytes.
constexpr Index most_classes_in_a_matrix = 2048;

Json confusion_matrix(const Evaluation& evaluation) {
  if (evaluation.classes() > most_classes_in_a_matrix) return nullptr;
  Json matrix(evaluation.classes(), Json(evaluation.classes(), 0));
  for (const auto& [classes, count] : evaluation.confusion())
    matrix[classes.first][classes.second] = count;
  return matrix;
}

Json to_json(const Evaluation& evaluation, const Names& classes, Index top) {
  Json per_class = Json::array();
  for (Index actual = 0; actual < evaluation.classes(); ++actual) {
    per_class.push_back({{"class", classes[actual]},
                         {"precision", evaluation.precision(actual)},
                         {"recall", evaluation.recall(actual)},
                         {"f1", evaluation.f1(actual)}});
  }
  Json result{{"accuracy", evaluation.accuracy()},
              {"score", evaluation.score()},
              {"examples", evaluation.examples()},
              {"precision", evaluation.precision()},
              {"recall", evaluation.recall()},
              {"f1", evaluation.f1()},
              {"classes", classes},
              {"confusion", confusion_matrix(evaluation)},
              {"per_class", std::move(per_class)}};
  if (evaluation.classes() > most_classes_in_a_matrix) {
    for (const auto& [pair, count] : evaluation.confusion()) {
      result["confusion_cells"].push_back({pair.first, pair.second, count});
    }
  }
  if (evaluation.is_multi_label()) result["multi_label"] = true;
  if (top > 0) {
    result["top_k"] = top;
    result["top_k_accuracy"] = evaluation.top_k_accuracy(top);
  }
  return result;
}

void print_confusion(const Evaluation& evaluation, const Names& classes) {
  constexpr Index most_classes = 20;
  if (evaluation.classes() > most_classes) {
    print_line("The confusion matrix is too wide to print; --json has it.");
    return;
  }
  Names headings{"actual \\ predicted"};
  for (const std::string& name : classes) headings.push_back(fmt::format(">{}", name));
  Table table(headings);
  for (Index actual = 0; actual < evaluation.classes(); ++actual) {
    Names row{classes[actual]};
    for (Index predicted = 0; predicted < evaluation.classes(); ++predicted) {
      row.push_back(std::to_string(evaluation.confusion(actual, predicted)));
    }
    table.add(row);
  }
  print_line(table.to_text());
}

void print_evaluation(const Evaluation& evaluation, const Names& classes, Index top) {
  print_line(fmt::format("examples: {}\naccuracy: {:.4f}\nscore:    {:.4f}", evaluation.examples(),
                         evaluation.accuracy(), evaluation.score()));
  if (top > 0) {
    print_line(fmt::format("top-{} accuracy: {:.4f}", top, evaluation.top_k_accuracy(top)));
  }
  print_line();
  const auto share = [](double value) { return fmt::format("{:.4f}", value); };
  Table table({"class", ">precision", ">recall", ">F1"});
  for (Index id = 0; id < evaluation.classes(); ++id) {
    table.add({classes[id], share(evaluation.precision(id)), share(evaluation.recall(id)),
               share(evaluation.f1(id))});
  }
  table.add(
      {"mean", share(evaluation.precision()), share(evaluation.recall()), share(evaluation.f1())});
  print_line(table.to_text());
  if (evaluation.is_multi_label()) return;
  print_line();
  print_confusion(evaluation, classes);
}

}  // namespace

int eval(const EvalOptions& options) {
  Config config = config_of(options);
  fit_to_ranks(config.runtime);
  auto network = MultiLayerNetwork::load(options.model, config.runtime);
  name_label(config.data.train, network);
  const OpenedData data = opened_aloud([&](const CheckProgress& progress) {
    return open_test_data(network, config.data, config.runtime, progress, team().get());
  });
  if (team()) {
    require_same_on_all_ranks("data", data.fingerprint());
    engine_of(network).join(team(), /*shares_statistics=*/true);
    engine_of(network).copy_from_leader();
  }
  const Evaluation evaluation =
      network.evaluate(*data.test->batches_in_order(share_in(team().get())));
  if (evaluation.is_regression()) {
    print_regression(evaluation, options.json);
  } else if (options.json) {
    print_json(to_json(evaluation, network.class_names(), options.top));
  } else {
    print_evaluation(evaluation, network.class_names(), options.top);
  }
  if (!std::isfinite(evaluation.score())) {
    throw DivergenceError("the score is not finite; look for NaN or infinity in the data");
  }
  return exit_success;
}

}  // namespace lamina::cli
