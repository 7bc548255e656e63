#pragma once

// Outputs as text, CSV, JSON and .npy, a part at a time.

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"
#include "loaders/predictions.hpp"

namespace lamina {

enum class PredictionFormat { text, csv, json };

/// Every format ends with a line break. It refers to `kind`.
class PredictionWriter {
 public:
  using Sink = std::function<void(std::string_view text)>;

  PredictionWriter(PredictionFormat format, const PredictionKind& kind, Index top, Sink sink);

  /// There is at least one part, which may be empty.
  void add(const PredictedPart& part, TensorView outputs);
  /// Hands all that has been added to the sink, which otherwise gets large pieces.
  void flush();
  void finish();

 private:
  using Cells = std::span<const std::string>;

  [[nodiscard]] bool gives_probabilities() const;
  [[nodiscard]] bool lists_labels() const { return !kind_.thresholds.empty() && top_ == 1; }
  /// Whether the classes get columns after those that there are anyway.
  [[nodiscard]] bool adds_classes() const { return kind_.lists_classes && !lists_labels(); }
  [[nodiscard]] std::string csv_header(Index values) const;
  [[nodiscard]] std::string text_line(const ExampleOrigin& origin, TensorView outputs) const;
  [[nodiscard]] std::string csv_outputs(TensorView outputs) const;
  [[nodiscard]] std::string csv_line(const ExampleOrigin& origin, Cells kept,
                                     TensorView outputs) const;
  [[nodiscard]] std::string json_item(const ExampleOrigin& origin, Cells kept,
                                      TensorView outputs) const;

  PredictionFormat format_;
  const PredictionKind& kind_;
  Index top_;
  Sink sink_;
  std::string pending_;
  bool has_started_ = false;
  Index examples_ = 0;
};

/// A file in the format that its extension names. It replaces whole or not at all.
class PredictionFile {
 public:
  PredictionFile(const std::filesystem::path& path, const PredictionKind& kind, Index top);

  void add(const PredictedPart& part, TensorView outputs);
  void commit();

 private:
  std::optional<PredictionFormat> format_;  ///< empty for .npy
  AtomicFile file_;
  std::optional<PredictionWriter> writer_;
  /// Of the array so far.
  Shape shape_;
  DType dtype_ = DType::float32;
};

}  // namespace lamina
