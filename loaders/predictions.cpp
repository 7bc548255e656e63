// Outputs as named classes, and as text, CSV and JSON.

#include "loaders/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include "core/files.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/tables/records.hpp"

namespace lamina {
namespace {

using Content = Predictions::Content;

std::vector<PredictedClass> best_classes(const Task& task, const std::vector<std::string>& names,
                                         TensorView example, Index count) {
  const std::vector<RankedClass> ranked = task.best_classes(example, count);
  std::vector<PredictedClass> named;
  named.reserve(ranked.size());
  for (const auto& [id, score] : ranked) named.push_back({id, names[id], score});
  return named;
}

void check_outputs(const Task& task, const Shape& outputs) {
  if (task.kind() == TaskKind::regression) {
    throw InputError("the model predicts numbers and has no classes; read the outputs themselves");
  }
  if (task.positions() > 1) {
    throw InputError(fmt::format(
        "the model's outputs are {}, with a class at each position and none for a whole example; "
        "call model.task().probabilities",
        to_string(task.outputs())));
  }
  if (outputs.rank() < 2 || outputs.example().elements() != task.channels()) {
    throw InputError(fmt::format("the outputs have the shape {}, but the model's are [N, {}]",
                                 to_string(outputs), task.channels()));
  }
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
  const Task task = model.task();
  check_outputs(task, outputs.shape());
  std::vector<std::vector<PredictedClass>> classes(outputs.shape()[0]);
  for (Index n = 0; n < std::ssize(classes); ++n) {
    classes[n] = best_classes(task, model.class_names(), outputs.rows(n, 1), count);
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
    if (!task || task->kind() == TaskKind::regression) {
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
  if (!task || !task->gives_probabilities()) {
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
  return csv_text(*content_, ",class{0},probability{0}", std::min(top, task->classes()), cells_of);
}

std::string Predictions::to_json(Index top) const {
  check_class_count(top);
  const auto& task = content_->task;
  const bool gives_values = !task || !task->gives_probabilities();
  const Shape example = outputs().shape().example();
  Json items = Json::array();
  for_each_example(*content_, [&](const ExampleOrigin& origin, TensorView outputs) {
    Json& item = items.emplace_back(origin_json(origin));
    if (example.rank() > 1 && !task) item["shape"] = std::vector(example.begin(), example.end());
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
