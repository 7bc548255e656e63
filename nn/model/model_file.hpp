#pragma once

// The model format, which docs/model-file.md describes.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <lamina/network.hpp>
#include "nn/runtime/progress.hpp"
#include "nn/tasks/class_names.hpp"

namespace lamina {

class Graph;

/// All that a model file holds.
struct Model {
  NetworkConfig network;
  std::vector<std::string> class_names{};
  NetworkProgress progress{};
  /// The parameters, and the updater's state if it has any.
  NamedTensors tensors{};
  Preprocessing preprocessing{};
  /// Empty in a model of an earlier format, and in one whose task is not settled.
  std::optional<TaskKind> task{};
  /// A checksum of the unfinished epoch's last batch, if that is known.
  std::optional<Index> last_batch{};
  /// If the schedule's length was left out: the epochs of the run that then gave it one.
  std::optional<Index> schedule_epochs{};
  /// What a run adds to make it a checkpoint. Empty in a plain model.
  std::string run{};
  /// What was guessed or left out, if it was read from a published file. They are not stored.
  std::vector<std::string> notices{};
};

// These throw InputError for what a model file could not hold, so that no training is spent first.
void require_storable(const std::vector<std::string>& class_names);
void require_storable(const Preprocessing& preprocessing);

// Errors name the file.

/// Writes straight from the network's buffers. A checkpoint has a `run`, and may also hold the
/// parameters of an `average` of the same network, as "updater.<name>.average", and those of an
/// ensemble's `members`, as "updater.<name>.member1" and so on.
void write_model(const std::filesystem::path& path, const MultiLayerNetwork& network,
                 const std::string& run = {}, const MultiLayerNetwork* average = nullptr,
                 std::span<const NamedTensors> members = {});
/// Those of a checkpoint of this network, which `read_model_without_tensors` has checked.
[[nodiscard]] std::vector<NamedTensors> read_members(const std::filesystem::path& path,
                                                     const MultiLayerNetwork& network);
/// A float32 model's matrices and filters may be stored rounded to a half type. It throws
/// InputError if one does not fit that type.
void write_model(const std::filesystem::path& path, const Model& model,
                 Precision weights = Precision::full);
/// It also takes the bare tensors of a known family, and a model's folder.
[[nodiscard]] Model read_model(const std::filesystem::path& path);
/// Whether it is a model of Lamina's, and not bare or published tensors.
[[nodiscard]] bool is_model_file(const std::filesystem::path& path);
/// Checks the whole file, but leaves `tensors` empty.
[[nodiscard]] Model read_model_without_tensors(const std::filesystem::path& path);
/// Gives a network the tensors, progress, task and learning rate of a checkpoint of the same
/// network, one tensor at a time, and the class names and preprocessing unless it has its own.
/// `checked` is what `read_model_without_tensors` gave. `average` gets the checkpoint's average or,
/// if it has none, the network's own parameters.
void restore_checkpoint(const std::filesystem::path& path, const Model& checked,
                        MultiLayerNetwork& network, MultiLayerNetwork* average = nullptr);
/// From a model or a bare safetensors file, without any updater state.
[[nodiscard]] NamedTensors read_weights(const std::filesystem::path& path);
/// The same, with a known family's tensors as that network names and shapes them, and any ViT's
/// positions fitted to its patches.
[[nodiscard]] NamedTensors read_weights(const std::filesystem::path& path, const Graph& graph);

// The same for a file's contents. Errors name no place.
[[nodiscard]] std::vector<std::byte> model_bytes(const MultiLayerNetwork& network);
[[nodiscard]] Model model_from_bytes(std::span<const std::byte> bytes);

}  // namespace lamina
