// Outputs that are held in memory, and their classes.

#include "loaders/predictions.hpp"

#include <fmt/format.h>

#include <lamina/error.hpp>
#include "loaders/prediction_writer.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina {
namespace {

void check_outputs(const Task& task, const Shape& outputs) {
  if (task.kind() == TaskKind::regression || task.classes() == 1) {
    throw InputError("the model predicts numbers and has no classes; read the outputs themselves");
  }
  if (has_positions(task)) {
    throw InputError(fmt::format(
        "the model's outputs are {}, with a class at each position and none for a whole example; "
        "take the largest channel at each, or in C++ call task().probabilities",
        to_string(task.outputs())));
  }
  if (outputs.rank() < 2 || outputs.example().elements() != task.channels()) {
    throw InputError(fmt::format("the outputs have the shape {}, but the model's are [N, {}]",
                                 to_string(outputs), task.channels()));
  }
}

template <class Writer>
void add_all_parts(const Predictions::Content& content, Writer& writer) {
  Index first = 0;
  for (const PredictedPart& part : content.parts) {
    writer.add(part, content.outputs.rows(first, part.examples));
    first += part.examples;
  }
}

std::string formatted(const Predictions::Content& content, PredictionFormat format, Index top) {
  std::string text;
  PredictionWriter writer(format, content.kind, top, [&](std::string_view more) { text += more; });
  add_all_parts(content, writer);
  writer.finish();
  return text;
}

}  // namespace

void check_class_count(Index count) {
  if (count >= 1) return;
  throw InputError(fmt::format("{} classes were asked for; ask for at least 1", count));
}

std::vector<PredictedClass> PredictionKind::best_classes(TensorView outputs, Index count) const {
  const std::vector<RankedClass> ranked = chosen_classes(task.value(), threshold, outputs, count);
  std::vector<PredictedClass> named;
  named.reserve(ranked.size());
  for (const auto& [id, score] : ranked) named.push_back({id, class_names[id], score});
  return named;
}

std::vector<PredictedClass> PredictionKind::passing(TensorView outputs) const {
  std::vector<PredictedClass> labels = best_classes(outputs, outputs.size());
  std::erase_if(labels, [&](const PredictedClass& one) {
    return !task.value().passes(outputs.at(one.id), thresholds[one.id]);
  });
  return labels;
}

std::vector<double> thresholds_of(const MultiLayerNetwork& model) {
  std::vector<double> thresholds(model.task().channels());
  for (Index id = 0; id < std::ssize(thresholds); ++id) {
    thresholds[id] = model.preprocessing().threshold(id);
  }
  return thresholds;
}

void set_thresholds(MultiLayerNetwork& model, const std::vector<double>& thresholds) {
  check_thresholds(thresholds, model.task().kind(), model.task());
  Preprocessing preprocessing = model.preprocessing();
  preprocessing.thresholds = thresholds;
  model.set_preprocessing(std::move(preprocessing));
}

std::vector<std::vector<PredictedClass>> passing_labels(const MultiLayerNetwork& model,
                                                        TensorView outputs) {
  if (model.task().kind() != TaskKind::multi_label) {
    throw InputError("the model does not give several labels; call top_classes");
  }
  check_outputs(model.task(), outputs.shape());
  const PredictionKind kind{
      .task = model.task(), .class_names = model.class_names(), .thresholds = thresholds_of(model)};
  std::vector<std::vector<PredictedClass>> labels(outputs.shape()[0]);
  for (Index n = 0; n < std::ssize(labels); ++n) labels[n] = kind.passing(outputs.rows(n, 1));
  return labels;
}

std::vector<std::vector<PredictedClass>> top_classes(const MultiLayerNetwork& model,
                                                     TensorView outputs, Index count) {
  check_class_count(count);
  check_outputs(model.task(), outputs.shape());
  const PredictionKind kind{.task = model.task(),
                            .class_names = model.class_names(),
                            .threshold = class_threshold(model.task(), model.preprocessing())};
  std::vector<std::vector<PredictedClass>> classes(outputs.shape()[0]);
  for (Index n = 0; n < std::ssize(classes); ++n) {
    classes[n] = kind.best_classes(outputs.rows(n, 1), count);
    if (!classes[n].empty()) continue;
    throw InputError(fmt::format(
        "the outputs of example {} are NaN, so it has no class; look for NaN or infinity in it",
        n));
  }
  return classes;
}

ExampleOrigin PredictedPart::origin(Index example) const {
  if (!images.empty()) return {images[example]};
  return {file, first_row + example, lines.empty() ? std::nullopt : std::optional(lines[example]),
          ids.empty() ? std::nullopt : std::optional(ids[example])};
}

std::string to_string(const ExampleOrigin& origin) {
  if (origin.series) {
    return fmt::format("{}:{} ({})", origin.file, origin.line.value_or(0), *origin.series);
  }
  if (origin.line) return fmt::format("{}:{}", origin.file, *origin.line);
  return origin.row ? fmt::format("{}[{}]", origin.file, *origin.row) : origin.file;
}

const Tensor& Predictions::outputs() const { return content_->outputs; }

ExampleOrigin Predictions::origin(Index example) const {
  Index left = example;
  for (const PredictedPart& part : content_->parts) {
    if (left >= 0 && left < part.examples) return part.origin(left);
    left -= part.examples;
  }
  throw InputError(fmt::format("there is no example {}; the {} examples count from 0", example,
                               outputs().shape()[0]));
}

std::string Predictions::to_text(Index top) const {
  return formatted(*content_, PredictionFormat::text, top);
}

std::string Predictions::to_csv(Index top) const {
  return formatted(*content_, PredictionFormat::csv, top);
}

std::string Predictions::to_json(Index top) const {
  std::string text = formatted(*content_, PredictionFormat::json, top);
  text.pop_back();
  return text;
}

void Predictions::save(const std::filesystem::path& path, Index top) const {
  PredictionFile file(path, content_->kind, top);
  add_all_parts(*content_, file);
  file.commit();
}

}  // namespace lamina
