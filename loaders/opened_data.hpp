#pragma once

// A config's data, opened and checked, whatever its type.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <lamina/loaders.hpp>
#include "loaders/examples.hpp"
#include "loaders/input_watch.hpp"

namespace lamina {

class Team;

struct MemberSets {
  std::unique_ptr<const Examples> train;
  std::unique_ptr<const Examples> validation;
};

struct OpenedData {
  /// Each is null if there is no such set.
  std::unique_ptr<const Examples> train{};
  std::unique_ptr<const Examples> validation{};
  std::unique_ptr<const Examples> test{};
  /// Empty unless the members of an ensemble each hold out their own part of a table. `train` and
  /// `validation` are then the first member's, and `held_out` is all their parts, in turn.
  std::vector<MemberSets> members{};
  std::unique_ptr<const Examples> held_out{};

  /// In id order. Empty if the files number their classes and do not name them.
  std::vector<std::string> class_names{};
  /// Empty if neither the loss nor the training labels settle it.
  std::optional<TaskKind> task{};
  Preprocessing preprocessing{};
  /// What the user should be told, such as how many images were skipped.
  std::vector<std::string> warnings{};
  /// What reading the images and arrays of all sets has found.
  InputWatch watch{};
  /// The images that could not be read.
  std::vector<std::string> skipped_files{};
  /// Of a table: what `network.input` is to be, if it is left out.
  Shape input{};

  /// Gives the network the class names, the task and the preprocessing, for its model file.
  void attach_to(MultiLayerNetwork& network) const;
  /// All that decides the batches, but no path: equal for equal data, and readable where it
  /// differs.
  [[nodiscard]] Json fingerprint() const;
};

/// Hears how many of how many images have been checked.
using CheckProgress = std::function<void(Index done, Index total)>;

/// Reads or checks every example of every set, and learns the preprocessing from the training
/// examples. Throws an InputError that names the file at fault. A team shares the decoding out.
[[nodiscard]] OpenedData open_data(const Config& config, const CheckProgress& progress = {},
                                   Team* team = nullptr);

/// Opens one set as `test`, with the classes and the preprocessing of a trained model. If none is
/// named, it is the test set of `data`, else its validation set, else its training set. For an
/// ensemble's validation split, it also opens the `members`.
[[nodiscard]] OpenedData open_one_set(const MultiLayerNetwork& model, const DataConfig& data,
                                      std::optional<Subset> set, const CheckProgress& progress = {},
                                      Team* team = nullptr);

/// The whole of each batch if there is no team.
[[nodiscard]] Share share_in(const Team* team);

/// If there are any, throws UnreadableImages or adds them and their count to `warnings`.
void settle_unreadable(const std::vector<std::string>& lines, Unreadable rule,
                       std::vector<std::string>& warnings, bool has_other_faults = false);

}  // namespace lamina
