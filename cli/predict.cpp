#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include <lamina/array_files.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/data.hpp"
#include "cli/predictions.hpp"
#include "core/files.hpp"
#include "core/text.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/names.hpp"
#include "loaders/prediction.hpp"
#include "nn/runtime/engine.hpp"
#include "nn/tasks/task.hpp"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const std::string& path) {
  return lower_case(fs::path(path).extension().string());
}

bool is_table(const MultiLayerNetwork& model, const std::string& path) {
  if (has_table_extension(path)) return true;
  if (!preprocessing_of(model).table) return false;
  const std::string start = naming(path, [&] { return InputFile(path).read_up_to(4); });
  return start != "\x93NUM" && !start.starts_with('\0');
}

std::vector<std::string> images_in(const std::string& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    return is_meant_as_image(path) ? std::vector{path} : std::vector<std::string>{};
  }
  std::vector<std::string> files = find_images(path);
  if (files.empty()) throw InputError(path + ": this folder holds no images; check the path");
  return files;
}

Predictions from_file(const MultiLayerNetwork& model, const std::string& path,
                      const TableOptions& options, std::string_view layer) {
  if (is_table(model, path)) {
    TableOutputs table = outputs_for_table(model, path, options, layer);
    if (table.warning) log_warning(fmt::format("{}: {}", path, *table.warning));
    return {.outputs = std::move(table.outputs), .file = path, .lines = std::move(table.lines)};
  }
  const Tensor features = read_array(path);
  if (preprocessing_of(model).table) {
    log_warning(path + ": an array is taken as already standardised and one-hot encoded");
  }
  return {.outputs = naming(path, [&] { return outputs_for_array(model, features, layer); }),
          .file = path};
}

std::vector<Predictions> from_inputs(const MultiLayerNetwork& model,
                                     const std::vector<std::string>& inputs,
                                     const DataConfig& options, std::string_view layer) {
  std::vector<Predictions> all;
  std::vector<std::string> unreadable;
  std::vector<std::string> waiting;  // images that follow each other share batches
  const auto finish_images = [&] {
    if (waiting.empty()) return;
    ImageOutputs images = outputs_for_images(model, std::exchange(waiting, {}), layer);
    std::ranges::copy(images.unreadable, std::back_inserter(unreadable));
    all.push_back({.outputs = std::move(images.outputs), .images = std::move(images.files)});
  };
  for (const std::string& path : inputs) {
    const std::vector<std::string> images = images_in(path);
    std::ranges::copy(images, std::back_inserter(waiting));
    if (!images.empty()) continue;
    finish_images();
    all.push_back(from_file(model, path, options.table, layer));
  }
  finish_images();
  std::vector<std::string> warnings;
  settle_unreadable(unreadable, options.images.unreadable, warnings);
  for (const std::string& warning : warnings) log_warning(warning);
  return all;
}

void check_out(const PredictOptions& options) {
  const std::string type = extension_of(options.out);
  if (type != ".npy" && type != ".csv" && type != ".json") {
    throw InputError(options.out +
                     ": --out cannot tell the format; end the name with .csv, .json or .npy");
  }
  for (const std::string& input : options.inputs) {
    if (std::error_code ignored; fs::equivalent(input, options.out, ignored)) {
      throw InputError(options.out + ": --out would replace an input; give it another name");
    }
  }
}

std::string csv_of(const MultiLayerNetwork& model, const std::vector<Predictions>& all,
                   const PredictOptions& options) {
  return options.layer.empty() ? as_csv(model, all, options.top) : values_as_csv(all);
}

std::string predictions_json(const MultiLayerNetwork& model, const std::vector<Predictions>& all,
                             const PredictOptions& options) {
  return options.layer.empty() ? as_json(model, all, options.top) : values_as_json(all);
}

void write_out(const MultiLayerNetwork& model, const std::vector<Predictions>& all,
               const PredictOptions& options) {
  std::vector<Tensor> parts(all.size());
  std::ranges::transform(all, parts.begin(), &Predictions::outputs);
  const Tensor outputs = joined(parts);
  if (const std::string type = extension_of(options.out); type == ".npy") {
    write_npy(options.out, outputs);
  } else {
    AtomicFile file(options.out);
    file.write(type == ".csv" ? csv_of(model, all, options)
                              : predictions_json(model, all, options) + "\n");
    file.commit();
  }
  log_info(fmt::format("wrote {} outputs to {}", to_string(outputs.shape()), options.out));
}

}  // namespace

int predict(const PredictOptions& options) {
  if (!options.out.empty()) check_out(options);
  const Config config = data_and_runtime_of(options);
  const auto model = MultiLayerNetwork::load(options.model, config.runtime);
  if (!options.layer.empty()) {
    (void)naming("--layer",
                 [&] { return engine_of(model).graph().layer_named(options.layer).index; });
  }
  const std::vector<Predictions> all =
      from_inputs(model, options.inputs, config.data, options.layer);
  if (!options.out.empty()) write_out(model, all, options);
  if (options.json) {
    print_line(predictions_json(model, all, options));
  } else if (options.out.empty() && options.layer.empty()) {
    print_as_text(model, all, options.top);
  } else if (options.out.empty()) {
    print_values(all);
  }
  return exit_success;
}

}  // namespace lamina::cli
