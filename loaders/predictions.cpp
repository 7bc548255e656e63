// Outputs as named classes, and as text, CSV and JSON.

#include "loaders/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/tensor_ops.hpp>
#include "core/files.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/tables/records.hpp"
#include "nn/tasks/task.hpp"

namespace lamina {
namespace {

using Content = Predictions::Content;

/// Where one example's outputs are logits, makes them probabilities.
void make_probabilities(const Output& layer, std::span<double> outputs) {
  if (layer.activation != Activation::identity || layer.loss == Loss::mse) return;
  if (layer.loss == Loss::binary_cross_entropy) {
    for (double& value : outputs) value = 1 / (1 + std::exp(-value));
    return;
  }
  const double largest = std::ranges::max(outputs);
  double sum = 0;
  for (double& value : outputs) sum += value = std::exp(value - largest);
  for (double& value : outputs) value /= sum;
}

/// Of one example, best first, with ties to the lower id.
std::vector<PredictedClass> best_classes(const Output& layer, const std::vector<std::string>& names,
                                         TensorView outputs, Index count) {
  const TopK top = top_k(outputs, std::min(count, outputs.size()));
  Tensor scores(outputs, DType::float64);
  make_probabilities(layer, scores.values<double>());
  std::vector<PredictedClass> best;
  best.reserve(top.values.size());
  for (const Index id : top.indices.values<Index>()) best.push_back({id, names[id], scores.at(id)});
  if (is_single_sigmoid(layer)) {
    best = {{0, names[0], 1 - best[0].probability}, {1, names[1], best[0].probability}};
    if (best[1].probability > 0.5) std::swap(best[0], best[1]);
    if (count == 1) best.pop_back();
  }
  return best;
}

void check_class_count(Index count) {
  if (count >= 1) return;
  throw InputError(fmt::format("{} classes were asked for; ask for at least 1", count));
}

/// Calls `visit(origin, outputs)` for each example.
template <class Visit>
void for_each_example(const Content& content, const Visit& visit) {
  Index position = 0;
  for (const PredictedInput& input : content.inputs) {
    for (Index n = 0; n < input.examples; ++n) {
      visit(input.origin(n), content.outputs.rows(position++, 1));
    }
  }
}

/// The shortest text that reads back as the same output.
std::string exact_text(double value, DType dtype) {
  return dtype == DType::float32 ? fmt::to_string(static_cast<float>(value))
                                 : fmt::to_string(value);
}

/// Each value follows a separator.
std::string values_text(TensorView outputs, char separator) {
  std::string text;
  for (Index i = 0; i < outputs.size(); ++i) {
    text += separator;
    text += exact_text(outputs.at(i), outputs.dtype());
  }
  return text;
}

std::string origin_text(const ExampleOrigin& origin) {
  if (origin.line) return fmt::format("{}:{}", origin.file, *origin.line);
  return origin.row ? fmt::format("{}[{}]", origin.file, *origin.row) : origin.file;
}

Json origin_json(const ExampleOrigin& origin) {
  Json item{{"input", origin.file}};
  if (origin.row) item["row"] = *origin.row;
  if (origin.line) item["line"] = *origin.line;
  return item;
}

/// A header that repeats `columns` `count` times, with a suffix in place of {0}, and then a line
/// for each example, whose cells `cells_of(outputs)` gives.
template <class Cells>
std::string csv_text(const Content& content, std::string_view columns, Index count,
                     const Cells& cells_of) {
  const bool has_rows = std::ranges::any_of(
      content.inputs, [](const PredictedInput& input) { return !input.file.empty(); });
  std::string text = has_rows ? "file,row" : "file";
  for (Index i = 0; i < count; ++i) {
    text += fmt::format(fmt::runtime(columns), i == 0 ? "" : fmt::format("_{}", i + 1));
  }
  text += '\n';
  for_each_example(content, [&](const ExampleOrigin& origin, TensorView outputs) {
    text += text_cell(origin.file);
    if (has_rows) text += ',';
    if (origin.row) text += std::to_string(*origin.row);
    text += cells_of(outputs) + '\n';
  });
  return text;
}

}  // namespace

std::vector<std::vector<PredictedClass>> top_classes(const MultiLayerNetwork& model,
                                                     TensorView outputs, Index count) {
  check_class_count(count);
  const Output& layer = output_layer(model.config());
  if (outputs.shape().rank() != 2 || outputs.shape()[1] != layer.n_out) {
    throw InputError(fmt::format("the outputs have the shape {}, but the model's are [N, {}]",
                                 to_string(outputs.shape()), layer.n_out));
  }
  std::vector<std::vector<PredictedClass>> classes(outputs.shape()[0]);
  for (Index n = 0; n < std::ssize(classes); ++n) {
    classes[n] = best_classes(layer, model.class_names(), outputs.rows(n, 1), count);
  }
  return classes;
}

ExampleOrigin PredictedInput::origin(Index example) const {
  if (!images.empty()) return {images[example]};
  return {file, example, lines.empty() ? std::nullopt : std::optional(lines[example])};
}

const Tensor& Predictions::outputs() const { return content_->outputs; }

ExampleOrigin Predictions::origin(Index example) const {
  Index left = example;
  for (const PredictedInput& input : content_->inputs) {
    if (left >= 0 && left < input.examples) return input.origin(left);
    left -= input.examples;
  }
  throw InputError(fmt::format("there is no example {}; the {} examples count from 0", example,
                               outputs().shape()[0]));
}

std::string Predictions::to_text(Index top) const {
  check_class_count(top);
  const auto& task = content_->task;
  std::string text;
  for_each_example(*content_, [&](const ExampleOrigin& origin, TensorView outputs) {
    text += printable(origin_text(origin));
    if (!task || (task->loss == Loss::mse && task->n_out == 1)) {
      text += values_text(outputs, '\t');
    } else {
      for (const PredictedClass& one : best_classes(*task, content_->class_names, outputs, top)) {
        text += fmt::format("\t{}\t{:.4f}", printable(one.name), one.probability);
      }
    }
    text += '\n';
  });
  return text;
}

std::string Predictions::to_csv(Index top) const {
  check_class_count(top);
  const auto& task = content_->task;
  if (!task || task->loss == Loss::mse) {
    return csv_text(*content_, ",value{0}", outputs().shape().example().elements(),
                    [](TensorView outputs) { return values_text(outputs, ','); });
  }
  const auto cells_of = [&](TensorView outputs) {
    std::string cells;
    for (const PredictedClass& one : best_classes(*task, content_->class_names, outputs, top)) {
      cells +=
          fmt::format(",{},{}", text_cell(one.name), exact_text(one.probability, outputs.dtype()));
    }
    return cells;
  };
  return csv_text(*content_, ",class{0},probability{0}", std::min(top, class_count(*task)),
                  cells_of);
}

std::string Predictions::to_json(Index top) const {
  check_class_count(top);
  const auto& task = content_->task;
  const bool gives_values = !task || task->loss == Loss::mse;
  Json items = Json::array();
  for_each_example(*content_, [&](const ExampleOrigin& origin, TensorView outputs) {
    Json& item = items.emplace_back(origin_json(origin));
    for (Index i = 0; gives_values && i < outputs.size(); ++i) {
      item["values"].push_back(outputs.at(i));
    }
    if (!task) return;
    for (const PredictedClass& one : best_classes(*task, content_->class_names, outputs, top)) {
      item["top"].push_back({{"id", one.id},
                             {"class", one.name},
                             {gives_values ? "value" : "probability", one.probability}});
    }
  });
  return dump_json({{"predictions", std::move(items)}}, 2);
}

void Predictions::save(const std::filesystem::path& path, Index top) const {
  const std::string extension = lower_case_extension(path);
  if (extension == ".npy") return write_npy(path, outputs());
  if (extension != ".csv" && extension != ".json") {
    throw InputError(path.string() +
                     ": the name does not tell the format; end it with .csv, .json or .npy");
  }
  AtomicFile file(path);
  file.write(extension == ".csv" ? to_csv(top) : to_json(top) + "\n");
  file.commit();
}

}  // namespace lamina
