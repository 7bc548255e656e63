#pragma once

// The model format, which docs/model-file.md describes.

#include <filesystem>
#include <string>
#include <vector>

#include "data/preprocessing.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina {

/// All that a model file holds.
struct Model {
  NetworkConfig network;
  std::vector<std::string> class_names{};
  Engine::Progress progress{};
  /// The parameters, and the updater's state if it has any.
  NamedTensors tensors{};
  Preprocessing preprocessing{};
  /// What `lamina train` adds to make it a checkpoint. Empty in a plain model.
  std::string run{};
};

/// "0", "1" and so on: the names of classes that have none.
[[nodiscard]] std::vector<std::string> numbered_classes(Index count);

// These throw InputError for what a model file could not hold, so that no training is spent first.
void require_storable(const std::vector<std::string>& class_names);
void require_storable(const Preprocessing& preprocessing);

// Errors name the file.

/// Writes straight from the network's buffers.
void write_model(const std::filesystem::path& path, const MultiLayerNetwork& network,
                 const std::string& run = {});
void write_model(const std::filesystem::path& path, const Model& model);
/// It also takes the bare tensors of a built-in network.
[[nodiscard]] Model read_model(const std::filesystem::path& path);
/// Checks the whole file, but leaves `tensors` empty.
[[nodiscard]] Model read_model_without_tensors(const std::filesystem::path& path);
/// Gives an engine the tensors of a checked model of the same network, one at a time.
void restore_tensors(Engine& engine, const std::filesystem::path& path);
/// From a model or a bare safetensors file, without any updater state.
[[nodiscard]] NamedTensors read_weights(const std::filesystem::path& path);

}  // namespace lamina
