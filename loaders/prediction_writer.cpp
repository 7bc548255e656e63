#include "loaders/prediction_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/text.hpp"
#include "data/npy.hpp"
#include "loaders/file_kinds.hpp"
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
    switch (format_) {
      case PredictionFormat::text: pending_ += text_line(origin, example); break;
      case PredictionFormat::csv: pending_ += csv_line(origin, example); break;
      case PredictionFormat::json:
        if (examples_ > 0) pending_ += ',';
        pending_ += json_item(origin, example);
    }
    if (pending_.size() < most_pending_bytes) continue;
    sink_(pending_);
    pending_.clear();
  }
}

void PredictionWriter::finish() {
  if (format_ == PredictionFormat::json) pending_ += examples_ == 0 ? "]\n}\n" : "\n  ]\n}\n";
  sink_(pending_);
}

bool PredictionWriter::gives_probabilities() const {
  return kind_.task && kind_.task->gives_probabilities();
}

std::string PredictionWriter::csv_header(Index values) const {
  std::string text = kind_.has_rows ? "file,row" : "file";
  if (kind_.has_series) text += ",series";
  for (Index i = 0; i < (gives_probabilities() ? top_ : values); ++i) {
    const std::string suffix = i == 0 ? "" : fmt::format("_{}", i + 1);
    text +=
        gives_probabilities() ? fmt::format(",class{0},probability{0}", suffix) : ",value" + suffix;
  }
  return text + '\n';
}

std::string PredictionWriter::text_line(const ExampleOrigin& origin, TensorView outputs) const {
  std::string text = printable(to_string(origin));
  if (!kind_.task) return text + values_text(outputs, '\t') + '\n';
  const std::vector<PredictedClass> best = kind_.best_classes(outputs, top_);
  for (const PredictedClass& one : best) {
    text += fmt::format("\t{}\t{:.4f}", printable(one.name), one.probability);
  }
  for (Index i = std::ssize(best); i < top_; ++i) text += "\t\tnan";
  return text + '\n';
}

std::string PredictionWriter::csv_line(const ExampleOrigin& origin, TensorView outputs) const {
  std::string text = text_cell(origin.file);
  if (kind_.has_rows) text += ',';
  if (origin.row) text += std::to_string(*origin.row);
  if (kind_.has_series) text += ',' + text_cell(origin.series.value_or(""));
  if (!gives_probabilities()) return text + values_text(outputs, ',') + '\n';
  const std::vector<PredictedClass> best = kind_.best_classes(outputs, top_);
  for (const PredictedClass& one : best) {
    text +=
        fmt::format(",{},{}", text_cell(one.name), exact_text(one.probability, outputs.dtype()));
  }
  for (Index i = std::ssize(best); i < top_; ++i) text += ",,";
  return text + '\n';
}

std::string PredictionWriter::json_item(const ExampleOrigin& origin, TensorView outputs) const {
  Json item{{"input", origin.file}};
  if (origin.row) item["row"] = *origin.row;
  if (origin.line) item["line"] = *origin.line;
  if (origin.series) item["series"] = *origin.series;
  const Shape example = outputs.shape().example();
  if (example.rank() > 1 && !kind_.task)
    item["shape"] = std::vector(example.begin(), example.end());
  if (!gives_probabilities()) {
    Json& values = item["values"];
    for (Index i = 0; i < outputs.size(); ++i) values.push_back(outputs.at(i));
  }
  if (kind_.task) {
    Json& top = item["top"] = Json::array();
    for (const PredictedClass& one : kind_.best_classes(outputs, top_)) {
      top.push_back({{"id", one.id},
                     {"class", one.name},
                     {gives_probabilities() ? "probability" : "value", one.probability}});
    }
  }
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
  shape_ = shape_.example().batched(shape_[0] + part.examples);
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
