#pragma once

// Prediction with the preprocessing that a model carries, from files or from memory. Link
// lamina::loaders. Many threads may call these functions at once, with the same model.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <lamina/data_config.hpp>
#include <lamina/network.hpp>

namespace lamina {

enum class ChannelOrder { rgb, bgr };

/// A picture of any size in the caller's memory: rows from the top, with a byte for each channel.
struct Pixels {
  const std::uint8_t* data = nullptr;
  Index width = 0;
  Index height = 0;
  /// 1 is grey and 3 is colour. 2 and 4 add an alpha after them, laid over the model's background.
  Index channels = 0;
  /// The bytes from the start of one row to the next. 0 means that rows have no padding.
  Index stride = 0;
  ChannelOrder order = ChannelOrder::rgb;
};

/// One value of a row: a number, a truth value, text, or missing. NaN is missing too.
class Cell {
 public:
  Cell() = default;
  Cell(std::nullopt_t /*missing*/) {}
  Cell(double number);
  template <std::integral Integer>
  Cell(Integer number) : text_(std::to_string(number)) {}
  Cell(bool truth) : text_(truth ? "true" : "false") {}
  Cell(char letter) : text_(1, letter) {}
  Cell(std::string text) : text_(std::move(text)) {}
  Cell(const char* text) : text_(text == nullptr ? "" : text) {}
  template <class Value>
  Cell(const std::optional<Value>& value) : Cell(value ? Cell(*value) : Cell()) {}

  /// As a table would hold it. A number has the digits that give back its bits, in any locale.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Each gives the network's outputs, as [N, ...] in input order. Regression is in the label's own
// units, and is float64 if their mean is so far from 0 that float32 would hide their spread. Bad
// input throws an InputError.

/// JPEG, PNG, WebP, TIFF, BMP or GIF files.
[[nodiscard]] Tensor predict_images(const MultiLayerNetwork& model,
                                    const std::vector<std::filesystem::path>& files);
/// The content of one such file.
[[nodiscard]] Tensor predict_image_bytes(const MultiLayerNetwork& model,
                                         std::span<const std::byte> bytes);
/// The same bits as for a PNG file of the picture.
[[nodiscard]] Tensor predict_pixels(const MultiLayerNetwork& model, const Pixels& picture);
[[nodiscard]] Tensor predict_pixels(const MultiLayerNetwork& model,
                                    const std::vector<Pixels>& pictures);

/// A CSV or TSV file. Columns are found by name, and all others are passed over. A model of series
/// gives a row for each id, and a forecast is [1, horizon]: the values after the last row.
[[nodiscard]] Tensor predict_table(const MultiLayerNetwork& model,
                                   const std::filesystem::path& file,
                                   const TableOptions& options = {});
/// One row, from column name to text. Numbers have a decimal point.
[[nodiscard]] Tensor predict_row(const MultiLayerNetwork& model,
                                 const std::map<std::string, std::string>& row);
/// One row of typed values, as in {{"area", 70.5}, {"town", "Bern"}, {"floor", std::nullopt}}.
/// A truth value finds its category however the table spelled it, such as "Yes" or "TRUE".
/// `on_warning` hears of a cell that is filled, of an unseen category, and of a number that is far
/// outside those of training.
[[nodiscard]] Tensor predict_cells(
    const MultiLayerNetwork& model, const std::map<std::string, Cell>& row,
    const std::function<void(const std::string& warning)>& on_warning = {});

struct PredictedClass {
  Index id = 0;
  std::string name{};
  /// If the loss gives no probabilities, as `mse` does not, this is the class's output.
  double probability = 0;
};

/// For each example of `outputs`, its `count` likeliest classes, best first; of two classes with a
/// threshold, the chosen one is first. Throws InputError for a regression, for outputs with
/// positions, and for outputs that are NaN.
[[nodiscard]] std::vector<std::vector<PredictedClass>> top_classes(const MultiLayerNetwork& model,
                                                                   TensorView outputs,
                                                                   Index count = 1);

/// For each example of a model of several labels, all that pass their threshold, best first.
[[nodiscard]] std::vector<std::vector<PredictedClass>> passing_labels(
    const MultiLayerNetwork& model, TensorView outputs);

// These two change a model's preprocessing, and so its predictions and evaluations. They throw
// InputError if it is not of the right kind.

/// The probability that each of several labels must pass, or one for all. For two classes, that
/// which class 1 must pass.
void set_thresholds(MultiLayerNetwork& model, const std::vector<double>& thresholds);
/// A model that gives masks or pictures then takes a picture of any size in overlapping tiles, at
/// the scale of its training pictures. The outputs have the size of the picture at that scale.
void predict_in_tiles(MultiLayerNetwork& model);

struct PredictionOptions {
  /// Gives this layer's outputs, as a flat row for each example, in place of the network's. The
  /// name "input" gives what the network is given, after all preprocessing, in its own shape.
  std::string layer{};
  TableOptions table{};
  Unreadable unreadable = Unreadable::error;
  /// Hears what a user should be told, such as which images were skipped.
  std::function<void(const std::string& warning)> on_warning{};
  /// For a single array of sequences: an `.npy` file with the length of each.
  std::filesystem::path lengths{};
  /// The folder of the images that a table names. A model of such a table can look for it.
  std::filesystem::path images{};
  /// Columns of the input tables, which CSV and JSON then carry as they were written. A series has
  /// the cells of its first row, and a forecast those of the last.
  std::vector<std::string> keep{};
  bool keeps_all = false;
  /// CSV and JSON also give each class's probability.
  bool probabilities = false;
  /// The table that the input "-" stands for, such as `&std::cin`. Its rows are predicted as they
  /// arrive, unless the model takes series or images. Those of a named pipe are too.
  std::istream* stream = nullptr;
};

/// Where an example came from.
struct ExampleOrigin {
  std::string file{};
  /// In a table or an array, from 0.
  std::optional<Index> row{};
  /// Where a table's row starts in its file, from 1.
  std::optional<Index> line{};
  /// The id of a series, for which `row` counts series and `line` is that of its first row.
  std::optional<std::string> series{};
};

class Predictions;

/// What `lamina predict` does. Each input is an image, a folder of images, a table, or an array in
/// `.npy` or IDX format.
[[nodiscard]] Predictions predict_files(const MultiLayerNetwork& model,
                                        const std::vector<std::filesystem::path>& inputs,
                                        const PredictionOptions& options = {});

/// The outputs for some files. It does not refer to the model.
class Predictions {
 public:
  /// [N, ...], in input order.
  [[nodiscard]] const Tensor& outputs() const;
  /// Throws InputError unless there is such an example.
  [[nodiscard]] ExampleOrigin origin(Index example) const;

  // Each gives the `top` likeliest classes of each example, or its value. Of a named layer, or of
  // outputs with positions such as [N, C, H, W], it gives all values in row-major order. An
  // example whose outputs are NaN gets no class. A model with thresholds gives the labels that pass
  // them, unless `top` is over 1, and a model of mask files gives each class's share of the pixels.

  /// Every line ends with a line break, in these two.
  [[nodiscard]] std::string to_text(Index top = 1) const;
  [[nodiscard]] std::string to_csv(Index top = 1) const;
  [[nodiscard]] std::string to_json(Index top = 1) const;
  /// As the extension says: .csv, .json, or .npy for `outputs`. It replaces whole or not at all.
  void save(const std::filesystem::path& path, Index top = 1) const;

  struct Content;

 private:
  friend Predictions predict_files(const MultiLayerNetwork& model,
                                   const std::vector<std::filesystem::path>& inputs,
                                   const PredictionOptions& options);
  explicit Predictions(std::shared_ptr<const Content> content) : content_(std::move(content)) {}

  std::shared_ptr<const Content> content_;
};

}  // namespace lamina
