#pragma once

// Conversions between model files and other tools' formats, in the target lamina::converters.
// Each reads its first path, and writes its second whole, or throws an InputError that names all
// that it cannot express.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <lamina/network_config.hpp>
#include <lamina/precision.hpp>
#include <lamina/task.hpp>

namespace lamina {

struct ImportOptions {
  /// One example, for a file that does not say. It overrules one that does. For a sequence it
  /// is [C, T], or just the steps as [T].
  std::optional<Shape> input{};
  /// For Deeplearning4j: leaves out the updater, its state and the penalties, and takes the layers
  /// whatever their other training settings are.
  bool weights_only = false;
  /// What the outputs mean. If it is unset, the file's last activation or its loss decides.
  std::optional<TaskKind> task{};
  /// If it is set, the model is written as `convert_model` writes one.
  std::optional<Precision> stored_as{};
  /// For ONNX: makes a model for `ProposeOptions::pretrained`. It gets the preprocessing of any
  /// config files of timm or transformers beside the file, and no notice tells of its head or its
  /// updater.
  bool for_fine_tuning = false;
};

struct ExportOptions {
  /// Puts the normalisation of pixels, and the undoing of a label's scale, into the graph.
  bool with_preprocessing = false;
};

struct Conversion {
  /// The network that was written.
  NetworkConfig network{};
  /// What the result does differently from the source, to show to the user.
  std::vector<std::string> notices{};
};

/// Writes a float32 model for shipping, without the state of its training. A half type holds its
/// matrices and filters, and so halves the file again. It loads as any other model does.
Conversion convert_model(const std::filesystem::path& from, const std::filesystem::path& to,
                         Precision stored_as);
/// Writes a model that takes the mean over each picture and its mirror image, at twice the work.
/// It has no state of training. With `stored_as`, it is written as `convert_model` writes one.
Conversion mirror_model(const std::filesystem::path& from, const std::filesystem::path& to,
                        std::optional<Precision> stored_as = {});
/// Its notices say what the graph leaves to its user.
Conversion export_onnx(const std::filesystem::path& model, const std::filesystem::path& onnx,
                       const ExportOptions& options = {});
Conversion import_onnx(const std::filesystem::path& onnx, const std::filesystem::path& model,
                       const ImportOptions& options = {});
/// Takes a `MultiLayerNetwork` that `ModelSerializer` wrote.
Conversion import_deeplearning4j(const std::filesystem::path& zip,
                                 const std::filesystem::path& model,
                                 const ImportOptions& options = {});

}  // namespace lamina
