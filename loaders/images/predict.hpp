#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <lamina/network.hpp>
#include <lamina/prediction.hpp>
#include "core/arithmetic.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/input_watch.hpp"
#include "loaders/kept_columns.hpp"

namespace lamina {

/// A model that was trained on arrays has no settings for images, and takes the defaults. Throws
/// InputError for a model of a table.
[[nodiscard]] ImageTransform transform_of(const MultiLayerNetwork& model,
                                          std::string_view remedy_for_tables = "give a CSV");
/// The same, but it never crops.
[[nodiscard]] ImageTransform transform_for_whole_pictures(const MultiLayerNetwork& model);

/// Keeps the pixels that exist at one time to a few megabytes, unless a GPU needs more.
[[nodiscard]] Blocks batches_of_pictures(const MultiLayerNetwork& model, Index pictures);
/// A batch of one example.
[[nodiscard]] Tensor features_of(const MultiLayerNetwork& model, const ImageTransform& transform,
                                 const Picture& prepared);
/// What a Mosaic gives for each prepared picture. An empty picture gets an empty tensor.
[[nodiscard]] std::vector<Tensor> outputs_in_tiles(const MultiLayerNetwork& model,
                                                   const ImageTransform& transform,
                                                   std::span<const Picture> prepared);

/// Throws InputError if tiles give two pictures outputs of different shapes, which no array holds.
void require_one_size(const Shape& example, const Shape& earlier);

struct InputImages {
  /// Otherwise the input is an array, or a table that is the network's own input.
  bool are_images = false;
  std::vector<std::string> files{};
  std::filesystem::path folder{};
  /// Of a table: for each file, the cells that are kept, if any are.
  std::vector<std::vector<std::string>> kept_cells{};
};
/// Of an image, a folder, or a table that names images. It adds a line to `unreadable` for each
/// that the table names in vain. A `stream` gives the table that `input` names.
[[nodiscard]] InputImages images_at(const std::filesystem::path& input,
                                    const MultiLayerNetwork& model,
                                    const PredictionOptions& options,
                                    std::vector<std::string>& unreadable,
                                    KeptColumns* kept = nullptr, std::istream* stream = nullptr);
[[nodiscard]] bool takes_image_tables(const MultiLayerNetwork& model,
                                      const PredictionOptions& options);

[[nodiscard]] Tensor outputs_for_pixels(const MultiLayerNetwork& model,
                                        std::span<const Pixels> pictures,
                                        std::string_view layer = {});

struct ImageOutputs {
  /// Those that could be read, with a row of `outputs` each.
  std::vector<std::string> files{};
  /// Of each among all the files.
  std::vector<Index> places{};
  Tensor outputs{};
  /// A line for each of the others.
  std::vector<std::string> unreadable{};
};
/// A `watch` sees each image that can be read.
[[nodiscard]] ImageOutputs outputs_for_images(const MultiLayerNetwork& model,
                                              const std::vector<std::string>& files,
                                              std::string_view layer = {},
                                              InputWatch* watch = nullptr);

}  // namespace lamina
