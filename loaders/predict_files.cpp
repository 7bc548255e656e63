#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/array_files.hpp>
#include "core/text.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/prediction.hpp"
#include "loaders/predictions.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

/// None if `path` is a table or an array.
std::vector<std::string> images_at(const std::filesystem::path& path) {
  if (std::error_code ignored; !is_directory(path, ignored)) {
    return is_meant_as_image(path) ? std::vector{path.string()} : std::vector<std::string>{};
  }
  std::vector<std::string> files = find_images(path);
  if (files.empty()) {
    throw InputError(path.string() + ": this folder holds no images; check the path");
  }
  return files;
}

/// Takes inputs one at a time. Images that follow each other wait, so that they share batches.
class FilePredictor {
 public:
  FilePredictor(const MultiLayerNetwork& model, const PredictionOptions& options)
      : model_(model), options_(options), takes_tables_(model.preprocessing().table) {}

  void add(const std::filesystem::path& path) {
    if (const std::vector images = images_at(path); !images.empty()) {
      waiting_images_.insert(waiting_images_.end(), images.begin(), images.end());
      return;
    }
    add_waiting_images();
    if (is_named_as_table(path) || (takes_tables_ && !starts_as_array(path))) {
      add_table(path.string());
    } else {
      add_array(path.string());
    }
  }

  [[nodiscard]] Predictions::Content finish() {
    add_waiting_images();
    std::vector<std::string> warnings;
    settle_unreadable(unreadable_, options_.unreadable, warnings);
    for (const std::string& warning : warnings) warn(warning);
    Predictions::Content content{
        .outputs = outputs_.size() == 1 ? std::move(outputs_.front()) : joined(outputs_),
        .inputs = std::move(inputs_),
        .class_names = model_.class_names()};
    if (options_.layer.empty() && model_.task().positions() == 1) content.task = model_.task();
    return content;
  }

 private:
  void add_waiting_images() {
    if (waiting_images_.empty()) return;
    ImageOutputs images =
        outputs_for_images(model_, std::exchange(waiting_images_, {}), options_.layer);
    std::ranges::move(images.unreadable, std::back_inserter(unreadable_));
    keep(std::move(images.outputs), {.images = std::move(images.files)});
  }

  void add_table(const std::string& path) {
    TableOutputs table = outputs_for_table(model_, path, options_.table, options_.layer);
    if (table.warning) warn(fmt::format("{}: {}", path, *table.warning));
    keep(std::move(table.outputs), {.file = path, .lines = std::move(table.lines)});
  }

  void add_array(const std::string& path) {
    const Tensor features = read_array(path);
    if (takes_tables_) {
      warn(path + ": an array is taken as already standardised and one-hot encoded");
    }
    keep(naming(path, [&] { return outputs_for_array(model_, features, options_.layer); }),
         {.file = path});
  }

  void keep(Tensor outputs, PredictedInput input) {
    input.examples = outputs.shape()[0];
    inputs_.push_back(std::move(input));
    outputs_.push_back(std::move(outputs));
  }

  void warn(const std::string& warning) const {
    if (options_.on_warning) options_.on_warning(warning);
  }

  const MultiLayerNetwork& model_;
  const PredictionOptions& options_;
  bool takes_tables_;
  std::vector<std::string> waiting_images_;
  std::vector<std::string> unreadable_;
  std::vector<PredictedInput> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace

Predictions predict_files(const MultiLayerNetwork& model,
                          const std::vector<std::filesystem::path>& inputs,
                          const PredictionOptions& options) {
  if (inputs.empty()) throw InputError("there are no inputs; give at least one file or folder");
  // Checked first, so that no input gets the blame for a misspelt name.
  if (!options.layer.empty()) (void)Graph(model.config()).layer_named(options.layer);
  FilePredictor predictor(model, options);
  for (const std::filesystem::path& path : inputs) predictor.add(path);
  return Predictions(std::make_shared<const Predictions::Content>(predictor.finish()));
}

}  // namespace lamina
