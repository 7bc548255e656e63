#pragma once

// A first config for some data, as `lamina init` writes it. Link lamina::training.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/config.hpp>

namespace lamina {

struct ProposeOptions {
  /// If set, the config is written to this file, with paths that are relative to its folder. A
  /// file that is there already is kept, with ".bak" added to its name.
  std::filesystem::path out{};
  /// A table's column to predict. By default it is "label", "target" or "class", or else the last.
  std::string label{};
  /// Whether that column holds amounts and not classes. By default its values decide.
  std::optional<bool> is_regression{};
  /// For images: a model to fine-tune.
  std::filesystem::path pretrained{};
  /// They change the proposed config, and those of `data` also how the data is read for it.
  Overrides overrides{};
  /// For decoding images and trying networks. If unset, the CPUs that this process may use.
  std::optional<Index> threads{};
  /// Hears of files that are passed over.
  std::function<void(std::string_view warning)> on_warning{};
  // A table may have one of these three.
  /// The columns of free text. By default their cells decide.
  std::vector<std::string> text{};
  /// The column of ids, if the rows that share one are a series.
  std::string sequence{};
  /// Unless it is 0, the table is one series, and this many further values are to be predicted.
  Index forecast = 0;
  /// With `pretrained`: once the new head has learned, all layers train, at a lower rate.
  bool unfreeze = false;

  // For a folder of images, at most one of these two: the folder of their masks, or of the pictures
  // that the network is to make of them. Their own folder as `targets` gives an autoencoder.
  std::filesystem::path masks{};
  std::filesystem::path targets{};
  /// As `MaskOptions::unlabelled`.
  std::vector<std::string> unlabelled{};
  /// Trains on parts of the pictures at their own scale, and not on shrunken wholes.
  bool tiles = false;

  /// For a table whose rows name image files: their folder.
  std::filesystem::path images{};
  /// A table's labels after `label`. All are numbers, or all say yes or no.
  std::vector<std::string> more_labels{};

  /// For a table, at most one of these two columns, as in `DataSource`. A group is then no input.
  std::string group{};
  std::string time{};

  /// How long training may take on this machine. It chooses the epochs, and for classes or labels
  /// of images the network's width. If unset, those follow from the data alone.
  std::optional<double> minutes{};
};

struct Proposal {
  /// Ready for `train`. For a table, it has the `network.input` that its file leaves to the data.
  Config config{};
  /// The text of its file, which leaves most defaults out.
  std::string config_json{};
  /// What was found in the data and what was chosen, as lines for people and as a JSON object.
  std::string findings_text{};
  std::string findings_json{};
  /// Where the file that was at `out` is now. Empty if there was none.
  std::filesystem::path backup{};
};

/// `data` is a folder of images, a CSV, or plain text. Without masks or targets, the folder holds a
/// folder for each class. It takes some seconds for trials: of a few networks for a small table of
/// features, and of mirroring for images.
Proposal propose(const std::filesystem::path& data, const ProposeOptions& options = {});

}  // namespace lamina
