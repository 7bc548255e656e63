#include "loaders/prediction_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/text.hpp"
#include "data/npy.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/images/tiles.hpp"
#include "loaders/tables/records.hpp"

namespace lamina {
namespace {

/// Enough that a small job which fails has printed nothing.
constexpr std::size_t most_pending_bytes = std::size_t{4} << 20;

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

/// The classes of a mask with their shares of its pixels, the largest first.
std::vector<PredictedClass> shares_of_mask(const PredictionKind& kind, TensorView outputs) {
  const Task& task = kind.mask_task.value();
  const Picture mask = best_classes_at(class_scores(task, Tensor(outputs, DType::float32)),
                                       {outputs.shape()[2], outputs.shape()[3]});
  std::vector<PredictedClass> shares;
  for (Index id = 0; id < task.classes(); ++id) {
    const auto pixels = static_cast<double>(std::ranges::count(mask.bytes, id));
    if (pixels == 0) continue;
    shares.push_back({id, kind.class_names[id], pixels / static_cast<double>(mask.bytes.size())});
  }
  std::ranges::sort(shares, {},
                    [](const auto& one) { return std::pair(-one.probability, one.id); });
  return shares;
}

/// In the order of their ids.
std::vector<PredictedClass> all_classes(const PredictionKind& kind, TensorView outputs) {
  const Task& task = kind.task.value();
  const Tensor scores = task.probabilities(outputs);
  std::vector<PredictedClass> classes;
  classes.reserve(task.classes());
  for (Index id = 0; id < task.classes(); ++id) {
    const double score = scores.at(task.is_binary() ? 0 : id);
    classes.push_back({id, kind.class_names[id], task.is_binary() && id == 0 ? 1 - score : score});
  }
  return classes;
}

/// Cells of a header, each after a comma. A name that is `taken` gets the `prefix`, as often as it
/// takes to be like no other, and all are then taken.
std::string distinct_headings(const std::vector<std::string>& names, std::string_view prefix,
                              std::set<std::string>& taken) {
  const std::set<std::string> given(names.begin(), names.end());
  std::string text;
  for (const std::string& name : names) {
    std::string heading = name;
    while (taken.contains(heading) || (heading != name && given.contains(heading)))
      heading.insert(0, prefix);
    text += ',' + text_cell(heading);
    taken.insert(std::move(heading));
  }
  return text;
}

std::string classes_text(const std::vector<PredictedClass>& classes) {
  std::string text;
  for (const PredictedClass& one : classes) {
    text += fmt::format("\t{}\t{:.4f}", printable(one.name), one.probability);
  }
  return text;
}

Json classes_json(const std::vector<PredictedClass>& classes, const char* figure) {
  Json list = Json::array();
  for (const PredictedClass& one : classes) {
    list.push_back({{"id", one.id}, {"class", one.name}, {figure, one.probability}});
  }
  return list;
}

/// As an element of the list "predictions". JSON has line breaks only between its values.
std::string indented_item(const Json& item) {
  std::string text = "\n    ";
  for (const char letter : dump_json(item, 2)) {
    text += letter;
    if (letter == '\n') text += "    ";
  }
  return text;
}

std::optional<PredictionFormat> format_of_file(const std::filesystem::path& path) {
  const std::string extension = lower_case_extension(path);
  if (extension == ".csv") return PredictionFormat::csv;
  if (extension == ".json") return PredictionFormat::json;
  if (extension == ".npy") return std::nullopt;
  throw InputError(path.string() +
                   ": the name does not tell the format; end it with .csv, .json or .npy");
}

}  // namespace

PredictionWriter::PredictionWriter(PredictionFormat format, const PredictionKind& kind, Index top,
                                   Sink sink)
    : format_(format),
      kind_(kind),
      top_(kind.task ? std::min(top, kind.task->classes()) : top),
      sink_(std::move(sink)) {
  check_class_count(top);
  if (format == PredictionFormat::json) pending_ = "{\n  \"predictions\": [";
}

void PredictionWriter::add(const PredictedPart& part, TensorView outputs) {
  if (!std::exchange(has_started_, true) && format_ == PredictionFormat::csv) {
    pending_ = csv_header(outputs.shape().example().elements());
  }
  for (Index n = 0; n < part.examples; ++n, ++examples_) {
    const ExampleOrigin origin = part.origin(n);
    const TensorView example = outputs.rows(n, 1);
    const Cells kept = part.kept_cells.empty() ? Cells() : Cells(part.kept_cells[n]);
    switch (format_) {
      case PredictionFormat::text: pending_ += text_line(origin, example); break;
      case PredictionFormat::csv: pending_ += csv_line(origin, kept, example); break;
      case PredictionFormat::json:
        if (examples_ > 0) pending_ += ',';
        pending_ += json_item(origin, kept, example);
    }
    if (pending_.size() >= most_pending_bytes) flush();
  }
}

void PredictionWriter::flush() {
  sink_(pending_);
  pending_.clear();
}

void PredictionWriter::finish() {
  if (format_ == PredictionFormat::json) pending_ += examples_ == 0 ? "]\n}\n" : "\n  ]\n}\n";
  sink_(pending_);
}

bool PredictionWriter::gives_probabilities() const {
  return kind_.task && kind_.task->gives_probabilities();
}

std::string PredictionWriter::csv_header(Index values) const {
  std::vector<std::string> origin{"file"};
  if (kind_.has_rows) origin.emplace_back("row");
  if (kind_.has_series) origin.emplace_back("series");
  const bool names_outputs = lists_labels() || kind_.names_values || kind_.mask_task;
  std::vector<std::string> outputs;
  if (lists_labels()) outputs.emplace_back("labels");
  for (Index i = 0; !names_outputs && i < (gives_probabilities() ? top_ : values); ++i) {
    const std::string suffix = i == 0 ? "" : fmt::format("_{}", i + 1);
    if (gives_probabilities()) outputs.push_back("class" + suffix);
    outputs.push_back((gives_probabilities() ? "probability" : "value") + suffix);
  }
  std::set<std::string> taken(origin.begin(), origin.end());
  taken.insert(outputs.begin(), outputs.end());
  std::string end;
  for (const std::string& name : outputs) end += ',' + name;
  if (kind_.lists_classes || (names_outputs && !kind_.kept_names.empty())) {
    end += distinct_headings(kind_.class_names, "class_", taken);
  } else if (names_outputs) {
    for (const std::string& name : kind_.class_names) end += ',' + text_cell(name);
  }
  return fmt::format("{}{}{}\n", fmt::join(origin, ","),
                     distinct_headings(kind_.kept_names, "input_", taken), end);
}

std::string PredictionWriter::text_line(const ExampleOrigin& origin, TensorView outputs) const {
  std::string text = printable(to_string(origin));
  if (kind_.mask_task) return text + classes_text(shares_of_mask(kind_, outputs)) + '\n';
  if (!kind_.task) return text + values_text(outputs, '\t') + '\n';
  if (lists_labels()) return text + classes_text(kind_.passing(outputs)) + '\n';
  const std::vector<PredictedClass> best = kind_.best_classes(outputs, top_);
  text += classes_text(best);
  for (Index i = std::ssize(best); i < top_; ++i) text += "\t\tnan";
  return text + '\n';
}

std::string PredictionWriter::csv_line(const ExampleOrigin& origin, Cells kept,
                                       TensorView outputs) const {
  std::string text = text_cell(origin.file);
  if (kind_.has_rows) text += ',';
  if (origin.row) text += std::to_string(*origin.row);
  if (kind_.has_series) text += ',' + text_cell(origin.series.value_or(""));
  for (const std::string& cell : kept) text += ',' + text_or_number_cell(cell);
  text += csv_outputs(outputs);
  if (!adds_classes()) return text + '\n';
  for (const PredictedClass& one : all_classes(kind_, outputs)) {
    text += ',';
    if (!std::isnan(one.probability)) text += exact_text(one.probability, outputs.dtype());
  }
  return text + '\n';
}

/// Each cell follows a comma.
std::string PredictionWriter::csv_outputs(TensorView outputs) const {
  if (kind_.mask_task) {
    std::vector<double> shares(kind_.class_names.size());
    for (const PredictedClass& one : shares_of_mask(kind_, outputs))
      shares[one.id] = one.probability;
    return fmt::format(",{}", fmt::join(shares, ","));
  }
  if (!gives_probabilities()) return values_text(outputs, ',');
  if (lists_labels()) {
    std::vector<std::string> names;
    for (const PredictedClass& one : kind_.passing(outputs)) names.push_back(one.name);
    const Tensor probabilities(kind_.task.value().probabilities(outputs), outputs.dtype());
    return fmt::format(",{}{}", text_cell(fmt::to_string(fmt::join(names, ";"))),
                       values_text(probabilities, ','));
  }
  const std::vector<PredictedClass> best = kind_.best_classes(outputs, top_);
  std::string text;
  for (const PredictedClass& one : best) {
    text +=
        fmt::format(",{},{}", text_cell(one.name), exact_text(one.probability, outputs.dtype()));
  }
  for (Index i = std::ssize(best); i < top_; ++i) text += ",,";
  return text;
}

std::string PredictionWriter::json_item(const ExampleOrigin& origin, Cells kept,
                                        TensorView outputs) const {
  Json item{{"input", origin.file}};
  if (origin.row) item["row"] = *origin.row;
  if (origin.line) item["line"] = *origin.line;
  if (origin.series) item["series"] = *origin.series;
  for (std::size_t i = 0; i < kept.size(); ++i) item["columns"][kind_.kept_names[i]] = kept[i];
  if (kind_.mask_task) {
    item["shares"] = classes_json(shares_of_mask(kind_, outputs), "share");
    return indented_item(item);
  }
  const Shape example = outputs.shape().example();
  if (example.rank() > 1 && !kind_.task)
    item["shape"] = std::vector(example.begin(), example.end());
  if (!gives_probabilities()) {
    Json& values = item["values"];
    for (Index i = 0; i < outputs.size(); ++i) values.push_back(outputs.at(i));
  }
  const char* figure = gives_probabilities() ? "probability" : "value";
  if (kind_.task) item["top"] = classes_json(kind_.best_classes(outputs, top_), figure);
  if (kind_.lists_classes) item["classes"] = classes_json(all_classes(kind_, outputs), figure);
  if (!kind_.thresholds.empty())
    item["labels"] = classes_json(kind_.passing(outputs), "probability");
  return indented_item(item);
}

PredictionFile::PredictionFile(const std::filesystem::path& path, const PredictionKind& kind,
                               Index top)
    : format_(format_of_file(path)), file_(path) {
  if (format_)
    writer_.emplace(*format_, kind, top, [this](std::string_view text) { file_.write(text); });
}

void PredictionFile::add(const PredictedPart& part, TensorView outputs) {
  if (writer_) return writer_->add(part, outputs);
  if (shape_.rank() == 0) {
    shape_ = outputs.shape().example().batched(0);
    dtype_ = outputs.dtype();
    file_.write(npy_header(shape_, dtype_));  // it keeps the place of the one that counts the rows
  }
  // Tiles show the size of the outputs only once a picture has been read.
  if (part.examples > 0) shape_ = outputs.shape().example().batched(shape_[0] + part.examples);
  file_.write(outputs.bytes());
}

void PredictionFile::commit() {
  if (writer_) {
    writer_->finish();
  } else {
    file_.overwrite_start(npy_header(shape_, dtype_));
  }
  file_.commit();
}

}  // namespace lamina
