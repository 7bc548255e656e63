#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <lamina/tensor.hpp>
#include "core/random.hpp"
#include "loaders/images/facts.hpp"
#include "loaders/images/picture.hpp"
#include "loaders/images/warp.hpp"

namespace lamina {

// Mixed into an example's key, each gives a stream of its own. So a change of one kind leaves the
// others' numbers as they were.
constexpr std::uint64_t turning_draws = 1000;
constexpr std::uint64_t erasing_draws = 1001;
constexpr std::uint64_t mixing_draws = 1002;

/// From an image file to a network's input, in two steps: one that is the same each time, whose
/// result can be kept, and a quick one that may be random.
class ImageTransform {
 public:
  /// Throws InputError if the preprocessing does not fit `input`.
  ImageTransform(ImagePreprocessing preprocessing, const Shape& input,
                 const Augmentation& augmentation = {});

  [[nodiscard]] const Shape& input() const { return input_; }
  [[nodiscard]] const ImagePreprocessing& preprocessing() const { return preprocessing_; }
  [[nodiscard]] const Augmentation& augmentation() const { return augmentation_; }
  /// Of the input.
  [[nodiscard]] Extent size() const { return size_; }
  [[nodiscard]] bool makes_tiles() const { return preprocessing_.resize == Resize::tiles; }
  /// What `resize` gives, unless it crops.
  [[nodiscard]] Extent prepared_size(Extent picture) const;
  /// The part of a picture of that size that prediction looks at, to within a pixel.
  [[nodiscard]] Region seen_part(Extent picture) const;

  /// Decodes and resizes, and may note the `facts`. Throws an InputError that leaves the path out.
  [[nodiscard]] Picture prepare(std::string_view file, ImageFacts* facts = nullptr) const;
  /// The first part of `prepare`: within the bit depth, and over the background.
  [[nodiscard]] Picture flatten(Picture picture) const;
  /// The second part, which keeps the picture's channels and its depth.
  [[nodiscard]] Picture resize(const PictureView& picture) const;

  /// Makes room for a batch: bytes, or at 16 bits float32 values from 0 to 1.
  void resize_batch(Tensor& pixels, Index count) const;
  /// Writes a prepared picture as example `n` of it, augmented if there is a `key` to draw from.
  /// Without one, tiles give the central tile.
  Placement finish(const Picture& prepared, std::optional<std::uint64_t> key, Tensor& pixels,
                   Index n) const;
  /// The same for one tile, with no augmentation.
  Placement write_tile(const Picture& prepared, const Region& tile, Tensor& pixels, Index n) const;

 private:
  [[nodiscard]] Picture cover(const PictureView& picture) const;
  [[nodiscard]] Picture cover_as_torchvision(const PictureView& picture) const;
  [[nodiscard]] Picture for_random_crops(const PictureView& picture) const;
  [[nodiscard]] Extent size_for_random_crops() const;
  [[nodiscard]] Region random_crop(Extent whole, Random& random) const;
  [[nodiscard]] Region choose_tile(Extent whole, bool is_random, Random& random) const;
  void write(const Picture& picture, const Augmentation& augmentation, Random& random,
             Placement& placement, Tensor& pixels, Index n) const;

  ImagePreprocessing preprocessing_;
  Augmentation augmentation_;
  Shape input_;
  Extent size_;
};

/// Whether `normalise_pixels` would do more than the network does with bytes.
[[nodiscard]] bool normalises(const ImagePreprocessing& preprocessing);

/// From a range of pixels, in which white is 1, to that of the features.
[[nodiscard]] FeatureRange normalised(const ImagePreprocessing& preprocessing, FeatureRange pixels);

/// From pixels of [N, ...], channel by channel, to (p - mean) / std. A byte b is the pixel b / 255.
void normalise_pixels(const ImagePreprocessing& preprocessing, TensorView pixels, DType dtype,
                      Tensor& features);

}  // namespace lamina
