#pragma once

// The `data` section of a config, which docs/data.md describes.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <lamina/image_config.hpp>
#include <lamina/mask_config.hpp>
#include <lamina/shape.hpp>
#include <lamina/table_config.hpp>
#include <lamina/text_config.hpp>

namespace lamina {

namespace detail {
struct Frame;
}

enum class DataFormat { idx, npy, image_folder, csv, split, text };

struct DataSource {
  DataFormat type = DataFormat::npy;
  /// For `idx` and `npy`.
  std::filesystem::path features{};
  std::filesystem::path labels{};
  /// For `image_folder`, `csv` and `text`.
  std::filesystem::path path{};
  /// For `csv`: the column to predict.
  std::string label{};
  /// For `split`: the share of each class that is held out of `train`, and the seed that picks it.
  /// Of a forecast's series or a plain text, the last part is held out.
  double fraction = 0.2;
  std::uint64_t seed = 0;
  /// For `idx` and `npy`, unless it is empty: an `.npy` file with the length of each sequence.
  std::filesystem::path lengths{};

  /// For `image_folder`, at most one of these two: a folder with a mask for each image, or with a
  /// picture that the network is to make of it. The images' own folders are then no classes.
  std::filesystem::path masks{};
  std::filesystem::path targets{};

  /// For `csv`, unless it is empty: each row names an image in this folder, which is its example.
  std::filesystem::path images{};
  /// The column of those names. By default the cells decide.
  std::string file_column{};
  /// The columns to predict after `label`. In JSON, "label" lists them all.
  std::vector<std::string> more_labels{};
  /// Unless it is empty, each cell of `label` lists any number of labels, with this between them.
  std::string label_separator{};

  /// For a `split` of a table, at most one of these two columns. The rows that share a cell of
  /// `group` stay together. With `time`, the latest rows are held out.
  std::string group{};
  std::string time{};

  /// Only for Lamina's own bindings: rows in memory, which stand for the file of a `csv`.
  std::shared_ptr<const detail::Frame> frame{};
};

/// What an array's targets of unsigned bytes are. Pixels are scaled to [0, 1], as features are.
enum class ByteTargets { numbers, pixels };

struct DataConfig {
  std::optional<DataSource> train{};
  std::optional<DataSource> validation{};
  std::optional<DataSource> test{};
  ImageOptions images{};
  TableOptions table{};
  /// Unset, they are pixels if they are pictures and the features are bytes too.
  std::optional<ByteTargets> byte_targets{};
  TextOptions text{};
  MaskOptions masks{};
  /// For several labels: the probability that each must pass, or one for all. For two classes:
  /// that which class 1 must pass. By default it is 0.5.
  std::vector<double> thresholds{};
};

}  // namespace lamina
