#pragma once

// How a published model's pictures are prepared: as its files state, and else as is usual.

#include <optional>
#include <string>
#include <vector>

#include <lamina/image_config.hpp>
#include <lamina/layer_config.hpp>

namespace lamina {

/// The side of the input that a family's usual crop is for.
constexpr Index usual_side = 224;

/// What a config file says about pictures. Whatever it does not say is unset.
struct StatedImages {
  /// Empty if there is none.
  std::string file{};
  std::optional<Size2D> size{};
  std::optional<Resize> resize{};
  /// For that size, or else for the usual one.
  std::optional<Index> shorter_side{};
  std::optional<ResizeFilter> filter{};
  /// Empty if the file asks for no normalisation.
  std::optional<std::vector<double>> mean{};
  std::optional<std::vector<double>> std{};
  /// What a white pixel is before it is normalised.
  double white = 1;
  std::optional<CropRounding> crop_rounding{};
  /// Where these differ from what the file asks for.
  std::vector<std::string> notices{};
  /// Unless it is empty: a setting of the file that Lamina does not follow.
  std::string obstacle{};
};

/// Whether it is that of a grey or colour picture.
[[nodiscard]] bool is_picture(const Shape& input);

/// The crop keeps its share of the picture, if the input keeps its proportions. If not, pictures
/// are scaled just to cover the input.
[[nodiscard]] ImagePreprocessing rescaled(ImagePreprocessing images, Size2D from, const Shape& to);

struct SettledImages {
  ImagePreprocessing images{};
  /// What came from the usual values, as in "the bicubic filter".
  std::vector<std::string> guesses{};
};

/// For an input that is a picture. Throws an InputError that names the file, if it does not suit.
[[nodiscard]] SettledImages settle_images(const StatedImages& stated,
                                          const ImagePreprocessing& usual, const Shape& input);

}  // namespace lamina
