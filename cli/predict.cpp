#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <filesystem>
#include <iostream>

#include <nlohmann/json.hpp>

#include <lamina/pictures.hpp>
#include <lamina/prediction_writer.hpp>
#include <lamina/summary.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace lamina::cli {
namespace {

/// Before any work is spent on predictions that could not be saved.
void check_out(const PredictOptions& options) {
  std::string type = std::filesystem::path(options.out).extension().string();
  std::ranges::transform(type, type.begin(), [](unsigned char c) { return std::tolower(c); });
  if (type != ".npy" && type != ".csv" && type != ".json") {
    throw InputError(options.out +
                     ": --out cannot tell the format; end the name with .csv, .json or .npy, or "
                     "with / for a folder of pictures");
  }
  for (const std::string& input : options.inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, options.out, ignored)) {
      throw InputError(options.out + ": --out would replace an input; give it another name");
    }
  }
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return path.ends_with('/') || std::filesystem::is_directory(path, ignored);
}

/// Pictures are written from files that can be read twice, and have no columns.
void check_picture_options(const PredictOptions& options) {
  if (std::ranges::count(options.inputs, "-") > 0) {
    throw InputError(
        "pictures are not written for standard input; save it to a file, and give that");
  }
  if (!options.explain && (!options.keep.empty() || options.keep_all || options.probabilities)) {
    throw InputError(
        "--keep, --keep-all and --probabilities give columns and not pictures; end --out with .csv "
        "or .json");
  }
}

/// The writer of a stream may be waiting for this before it sends more.
void print_at_once(std::string_view text) {
  print_text(text);
  finish_output();
}

void log_written(const std::vector<WrittenPicture>& files, std::string_view noun,
                 const std::string& folder) {
  log_info(files.size() == 1 ? fmt::format("wrote {}", files.front().output)
                             : fmt::format("wrote {} {} to {}", files.size(), noun, folder));
}

void predict_pictures(const MultiLayerNetwork& model, const PredictOptions& options,
                      const PredictionOptions& settings) {
  if (!options.layer.empty()) {
    throw InputError("--layer gives numbers and not pictures; end --out with .csv, .json or .npy");
  }
  const std::vector<WrittenPicture> files =
      write_pictures(model, {options.inputs.begin(), options.inputs.end()}, options.out, settings);
  log_written(files, "pictures", options.out);
  if (!options.json) return;
  Json list = Json::array();
  for (const auto& [input, output] : files) list.push_back({{"input", input}, {"output", output}});
  print_json({{"predictions", list}});
}

/// The class that a threshold chooses may be the less likely one, which would look like a fault.
void log_threshold(const MultiLayerNetwork& model) {
  const std::vector<double>& thresholds = model.preprocessing().thresholds;
  if (thresholds.empty() || model.task().kind() == TaskKind::multi_label) return;
  log_info(fmt::format("threshold: \"{}\" is predicted where its probability is above {}",
                       model.class_names().back(), thresholds.front()));
}

}  // namespace

void adjust_model(MultiLayerNetwork& model, const ModelUseOptions& options,
                  const DataConfig& data) {
  if (options.tiles) blaming("--tiles", [&] { predict_in_tiles(model); });
  const std::vector<double>& thresholds =
      options.thresholds.empty() ? data.thresholds : options.thresholds;
  if (thresholds.empty()) return;
  blaming(options.thresholds.empty() ? "data.thresholds" : "--threshold",
          [&] { set_thresholds(model, thresholds); });
}

int predict(const PredictOptions& options) {
  const bool is_to_folder = is_folder(options.out);
  const std::string file = is_to_folder ? "" : options.out;
  if (!file.empty()) check_out(options);
  if (is_to_folder || options.explain) check_picture_options(options);
  // A reader that has had enough ends the program quietly, even if its parent ignores the signal.
  std::signal(SIGPIPE, SIG_DFL);
  // With a buffer of its own, std::cin can tell how much has arrived.
  std::ios::sync_with_stdio(false);
  const Config config = data_and_runtime_of(options);
  auto model = MultiLayerNetwork::load(options.model, config.runtime);
  log_warnings_of(model, options.model, options);
  adjust_model(model, options, config.data);
  if (options.layer.empty()) log_threshold(model);
  if (!options.layer.empty() && options.layer != "input") {
    (void)blaming("--layer", [&] { return layer_summary(model.config(), options.layer); });
  }
  const std::vector<std::filesystem::path> inputs(options.inputs.begin(), options.inputs.end());
  PredictionOptions settings{.layer = options.layer,
                             .table = config.data.table,
                             .unreadable = config.data.images.unreadable,
                             .on_warning = log_warning,
                             .lengths = options.lengths,
                             .images = options.images,
                             .keep = options.keep,
                             .keeps_all = options.keep_all,
                             .probabilities = options.probabilities,
                             .stream = &std::cin};
  if (options.explain) {
    const std::string folder = is_to_folder ? options.out : "explanations";
    log_written(write_explanations(model, inputs, folder, settings), "explanations", folder);
    settings.on_warning = {};  // they have been given
  } else if (is_to_folder) {
    predict_pictures(model, options, settings);
    return exit_success;
  }
  PredictionDestination destination{.file = file, .prints_json = options.json, .top = options.top};
  if (options.json || file.empty()) destination.print = print_at_once;
  const Shape shape = write_predictions(model, inputs, settings, destination);
  if (!file.empty()) log_info(fmt::format("wrote {} outputs to {}", to_string(shape), file));
  return exit_success;
}

}  // namespace lamina::cli
