#pragma once

// Predictions that are pictures: masks, the outputs of autoencoders and denoisers, and Grad-CAM's
// explanations. Link lamina::loaders. Many threads may call these at once, with the same model.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <lamina/prediction.hpp>

namespace lamina {

/// The class id of each pixel of an image file, as [H, W] of uint8 at the image's own size.
[[nodiscard]] Tensor predict_mask(const MultiLayerNetwork& model,
                                  const std::filesystem::path& file);

/// Where in a picture a network finds a class. See docs/explanations.md.
struct Explanation {
  /// The class, or the output of a regression.
  Index id = 0;
  /// The layer whose output the map is made of.
  std::string layer{};
  /// [rows, columns], from 0 to 1, over the part of the picture that the network sees.
  Tensor map{};
  /// The content of a PNG file: the picture at its own size, with the map laid over it.
  std::string overlay{};
};

/// By default it explains the likeliest class.
[[nodiscard]] Explanation explain_image(const MultiLayerNetwork& model,
                                        const std::filesystem::path& file,
                                        std::optional<Index> id = {});

struct WrittenPicture {
  std::string input{};
  std::string output{};
};

// Each input is an image, a folder of images, whose own folders `folder` gets too, or a table that
// names images. Two images that would get one name are refused before anything is written, and so
// is the name of an input, or of any file that these functions did not write.

/// Writes NAME.png for each image NAME.*, at its size: its mask in the values of the training
/// masks, or the picture that the network makes of it.
std::vector<WrittenPicture> write_pictures(const MultiLayerNetwork& model,
                                           const std::vector<std::filesystem::path>& inputs,
                                           const std::filesystem::path& folder,
                                           const PredictionOptions& options = {});
/// Writes the overlay for each image's likeliest class, as NAME.gradcam.png.
std::vector<WrittenPicture> write_explanations(const MultiLayerNetwork& model,
                                               const std::vector<std::filesystem::path>& inputs,
                                               const std::filesystem::path& folder,
                                               const PredictionOptions& options = {});

}  // namespace lamina
