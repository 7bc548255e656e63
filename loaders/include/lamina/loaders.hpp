#pragma once

// Photos and tables, with the preprocessing that a model file carries. Link lamina::loaders.
// Failures throw an InputError that names the file, and for a table the line and the column.

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/error.hpp>
#include <lamina/network.hpp>
#include <lamina/pictures.hpp>
#include <lamina/prediction.hpp>

namespace lamina {

/// One of the three data sets of a config.
enum class Subset { train, validation, test };

/// Opening data reads and checks every example. Both callbacks run on the caller's thread.
struct DataCallbacks {
  /// Hears how many of a set's images have been checked. An exception from it ends the opening.
  std::function<void(Index done, Index total)> on_progress{};
  /// Hears what a user should be told, such as how many images were skipped.
  std::function<void(const std::string& warning)> on_warning{};
};

/// Each iterator owns its data and serves any number of passes. It is null if there is no such set.
struct DataIterators {
  /// Batched, shuffled and augmented as the config says, and without the examples of any split.
  std::unique_ptr<DataSetIterator> train{};
  /// In order, and not augmented.
  std::unique_ptr<DataSetIterator> validation{};
  std::unique_ptr<DataSetIterator> test{};
};

// If the network has joined a team, every rank makes the same call, and gets its share of each
// batch. Ranks whose data differ get an InputError.

/// Opens all the data of `config` for training. It gives `network` the class names, the task and
/// the preprocessing that the training set calls for, which `save` then stores.
[[nodiscard]] DataIterators open_data_sets(MultiLayerNetwork& network, const Config& config,
                                           const DataCallbacks& callbacks = {});
/// The same, for the training set alone.
[[nodiscard]] std::unique_ptr<DataSetIterator> training_batches(MultiLayerNetwork& network,
                                                                const Config& config);

/// Opens one set with the class names and the preprocessing that `model` already has. The batches
/// are in order and not augmented. A table with no `label` takes the model's.
[[nodiscard]] std::unique_ptr<DataSetIterator> evaluation_batches(
    const MultiLayerNetwork& model, const DataConfig& data, Subset set,
    const DataCallbacks& callbacks = {});

/// Opens one set in the same way, for one pass. If none is named, it is the test set of `data`,
/// else its validation set, else its training set. Masks are counted at their own size.
[[nodiscard]] Evaluation evaluate(const MultiLayerNetwork& model, const DataConfig& data,
                                  std::optional<Subset> set = {},
                                  const DataCallbacks& callbacks = {});

/// The image folder or the table at `path`, with no `label`. Unset if it is neither, as a config
/// is. A model of plain text takes the file as that. As `data.train`, a folder that holds train/
/// beside val/ or test/ gives those sets too.
[[nodiscard]] std::optional<DataSource> data_source_at(const std::filesystem::path& path);

/// Names every image that is missing or cannot be read, or whose mask or target is at fault.
class UnreadableImages : public InputError {
 public:
  explicit UnreadableImages(const std::vector<std::string>& lines);
  UnreadableImages(const std::vector<std::string>& lines, const std::string& summary);

  /// Each is a file and its fault.
  [[nodiscard]] const std::vector<std::string>& lines() const { return *lines_; }
  /// Their number, and the remedy.
  [[nodiscard]] std::string summary() const { return {what(), summary_size_}; }

 private:
  std::shared_ptr<const std::vector<std::string>> lines_;  // so that a copy cannot throw
  std::size_t summary_size_;
};

}  // namespace lamina
